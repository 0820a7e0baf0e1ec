"""Checks of windows, and of the models that meet them."""

from firnline.core.checks.check import Check

DEPENDENT_MEMBERS = Check(
    "dependent-members",
    refuses="A held-out member or station that is a near copy of one that is trained on.",
    accept_if="the members are independent, or you mean to score on near copies",
)

SEEN_TEST_STEPS = Check(
    "seen-test-steps",
    refuses="Test steps that a model's earlier training saw, or that its statistics were taken on.",
    accept_if="they are other data after all, or you will not report the test score",
)

FORCING_FROM_TARGETS = Check(
    "forcing-from-targets",
    refuses="A forcing that is made from the targets at steps that the model is to forecast.",
    accept_if="you mean to give the model that knowledge of its targets",
)

FORCING_STAMPS = Check(
    "forcing-stamps",
    refuses="A forcing whose stamps leave open which days each value covers, as those of weeks do.",
    accept_if="those are the days that it covers",
)

UNSEEN_SEASONS = Check(
    "unseen-seasons",
    refuses="Anomalies from a climatology without seasons, or a climatology that lacks months.",
    accept_if="the seasons do not matter here",
)

UNKNOWN_AREAS = Check(
    "unknown-areas",
    refuses="Targets on a model's mesh whose areas are neither given nor shown by its positions.",
    accept_if="all cells may weigh the same in scores",
)

OTHER_TASK = Check(
    "other-task",
    refuses="Weights that meet another lead, step, transform, unit, month or set of channels.",
    accept_if="you mean the model to take on that task, and its code allows for it",
)

MISSING_FORECASTS = Check(
    "missing-forecasts",
    refuses="Scores of a model whose forecast is NaN where the truth and the baselines are known.",
    accept_if="it is meant to forecast only those values that it does",
)

MISSING_PARENT_DATA = Check(
    "missing-parent-data",
    refuses="Weights whose training data is gone, so that nothing can be compared with it.",
    accept_if="it had the same task, and held none of these test steps",
)
