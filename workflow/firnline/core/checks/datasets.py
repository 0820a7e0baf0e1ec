"""Checks of a dataset's files and values."""

from firnline.core.checks.check import Check

RUNNING_TOTALS = Check(
    "running-totals",
    refuses="Totals or means since a start that would be stored as if each were of its own step.",
    accept_if="you mean to store the values as they are",
)
UNCLEAR_RESTARTS = Check(
    "unclear-restarts",
    refuses="`deaccumulate` for values that do not show when their totals start again.",
    accept_if="these are totals that start again only when they fall as a whole",
)
MISSING_CODE = Check(
    "missing-code",
    refuses='A value that looks like a code for "no data", such as -9999.',
    accept_if="these are true values",
)
VALID_RANGE = Check(
    "valid-range",
    refuses="A file's valid range that masks what look like measurements.",
    accept_if="the masked values are invalid",
)
LOST_CHUNKS = Check(
    "lost-chunks",
    refuses="A Zarr chunk that has no file, and would be read as numbers.",
    accept_if="those chunks hold only that value",
)
UNCLEAR_UNITS = Check(
    "unclear-units",
    refuses="A file without units among files with them, or units that `derive` has outdated.",
    accept_if="all values are in the units named",
)
UNLIKE_STEPS = Check(
    "unlike-steps",
    refuses="A station, member or variable whose steps are longer than the dataset's.",
    accept_if="those values are instants, or cover only the shorter step",
)
UNCLEAR_DATES = Check(
    "unclear-dates",
    refuses="Stamps, bounds, leads, names or attributes that leave a step's date in doubt.",
    accept_if="the steps are dated rightly",
)
MERGED_STATIONS = Check(
    "merged-stations",
    refuses="`overlap` choosing among files of one point whose static values differ.",
    accept_if="the files are versions of one station",
)
PARTIAL_PERIOD = Check(
    "partial-period",
    refuses="A derived sum or mean over a period that the data covers only in part.",
    accept_if="a part may stand for its period",
)
MASKED_AS_ZERO = Check(
    "masked-as-zero",
    refuses="A derived value of 0 where the source has no data.",
    accept_if="no data means 0 here",
)
CHANGED_STATIC = Check(
    "changed-static",
    refuses="A static field that changes with time after `derive`.",
    accept_if="it is meant to change with time",
)
LOST_POSITIONS = Check(
    "lost-positions",
    refuses="A derived grid that has lost the latitudes of its source.",
    accept_if="all cells may weigh the same in scores",
)
