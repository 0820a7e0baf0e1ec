"""Checks of what a trainer did in a call."""

from firnline.core.checks.check import Check

NOT_RESUMED = Check(
    "not-resumed",
    refuses="A call that does not read its source's weights, or saves none for the next call.",
    accept_if="the trainer needs no weights from its source, or reads them on another host",
)
STALE_CHECKPOINT = Check(
    "stale-checkpoint",
    refuses="A call that resumed from an older file than the one that its source saved last.",
    accept_if="the trainer goes back to that file on purpose",
)
NOT_TRAINED = Check(
    "not-trained",
    refuses="A generation in which no resumed call took a step.",
    accept_if="every trial has stopped early on purpose",
)
UNUSED_PARAM = Check(
    "unused-param",
    refuses="A param that a command never gets, or a varied one that a function never reads.",
    accept_if="the param is only a label, or arrives in another way",
)
OTHER_SETTING = Check(
    "other-setting",
    refuses="An optimizer or unpickled model that trained with another value than the record's.",
    accept_if="the param is meant for something else",
)
UNSAVED_SCORE = Check(
    "unsaved-score",
    refuses="A score that belongs to other weights than those that are kept.",
    accept_if="the score need not be that of the saved weights",
)
CRASHED_STEP = Check(
    "crashed-step",
    refuses="A step of a shell script that ran your code and failed, with its status untested.",
    accept_if="that step does not matter to the result",
)
