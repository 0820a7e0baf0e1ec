"""Checks of what a result depends on besides its key."""

from firnline.core.checks.check import Check

CHANGED_FILE = Check(
    "changed-file",
    refuses="A file outside `inputs:` that your code has read, and that has changed since.",
    accept_if="the change cannot alter the result",
)
CHANGED_VARIABLE = Check(
    "changed-variable",
    refuses="A variable outside `environment:` that your code has asked for, with another value.",
    accept_if="its value cannot alter the result, as with a password",
)
MISSING_FILE = Check(
    "missing-file",
    refuses="A file that your code looked for in vain, because it is neither frozen nor an input.",
    accept_if="the code is meant to run without it",
)
SHARED_OUTPUT = Check(
    "shared-output",
    refuses="Two runs or trials that write different things to one path.",
    accept_if="nothing reads that file back, and you do not need it",
)
CHANGED_PACKAGE = Check(
    "changed-package",
    refuses="An imported package that has changed since the launch, or since the run began.",
    accept_if="both versions compute the same",
)
