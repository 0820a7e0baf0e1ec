"""Checks of windows, and of the models that meet them."""

from firnline.core.checks.check import Check

DEPENDENT_MEMBERS = Check(
    "dependent-members",
    refuses="A held-out member that is a near copy of one that is trained on.",
    accept_if="the members are independent, or you mean to score on near copies",
)
