"""Checks of a sweep's settings, of its command line and of the metrics that a program prints."""

from firnline.core.checks.check import Check

VALUE_AS_TEXT = Check(
    "value-as-text",
    refuses="A false, null, list or `$VARIABLE` that would reach a program as plain text.",
    accept_if="the program parses that text itself",
)
VALUE_AS_CODE = Check(
    "value-as-code",
    refuses="A value with special characters in the text that a shell or an interpreter runs.",
    accept_if="the value is meant to be read as code",
)
UNLIKE_TASKS = Check(
    "unlike-tasks",
    refuses="A search among window variants or leads whose scores do not compare.",
    accept_if="the trainer scores all of them on the same targets, in the same units",
)
IGNORED_DIRECTIVE = Check(
    "ignored-directive",
    refuses="A job script that asks for an array, a dependency or an input that it would not get.",
    accept_if="the script does the same work without it",
)
FIXED_GPU = Check(
    "fixed-gpu",
    refuses="A command without Python that picks its GPUs by number.",
    accept_if="those GPUs are the trial's own",
)
CUT_NUMBER = Check(
    "cut-number",
    refuses="A pattern of `metrics_from` that takes only a part of a printed number.",
    accept_if="that part is the number that you mean",
)
