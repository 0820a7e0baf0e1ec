"""How much of a failure, and of a report's making, reaches the terminal."""

import logging

from snakemake.logging import logger

from firnline.cli.snakemake.failures import FailureTexts
from firnline.cli.snakemake.report_log import quiet_report

HARNESS = [
    "Traceback (most recent call last):",
    '  File "/r/frozen/train-1/firnline/train/calls/worker.py", line 92, in _run',
    "    returned = caller(context, call)",
    "               ^^^^^^^^^^^^^^^^^^^^^",
    '  File "<frozen importlib._bootstrap>", line 1204, in _gcd_import',
]
OWN = ['  File "/r/frozen/train-1/campaign/nn.py", line 8, in train', "    step()"]


def failure(error, depth=1):
    return "\n".join(["It failed.", *HARNESS, *OWN * depth, error, "Log: /r/a.log"])


def test_a_traceback_keeps_the_users_frames_and_no_others():
    text = FailureTexts().shortened("a", failure("ValueError: no", 30), False)
    assert text.splitlines() == [
        *("It failed.", HARNESS[0], *OWN * 30, "ValueError: no", "Log: /r/a.log")
    ]


def test_a_grid_whose_runs_all_fail_stays_short_and_hides_no_cause():
    texts, errors = FailureTexts(), ["ValueError: no"] * 18 + ["KeyError: lr", "OSError: full"]
    told = [texts.shortened(f"s/n={n}", failure(e, 30), True) for n, e in enumerate(errors)]
    lines = "\n".join(filter(None, told)).splitlines()
    assert len(lines) == 23 and set(errors) <= set(lines)
    assert told[1] == "It failed. (as for s/n=0) Log: /r/a.log"


def test_a_report_names_its_files_in_one_line_and_keeps_other_messages(caplog, monkeypatch):
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    with caplog.at_level(logging.INFO, logger.name), quiet_report(False):
        for name in ("a.png", "b (1).html", "a.png"):
            logger.info(f"Adding {name} (12 kB).")
        logger.warning("heed this")
    assert caplog.messages == ["heed this", "It holds 3 files, named a.png, b (1).html."]
