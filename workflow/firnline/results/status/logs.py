"""The logs of a key: what its trainer printed, and then what its job said."""

import re
from pathlib import Path

from firnline.compute.batch.submission import SubmissionFiles
from firnline.core.records.layout import JobFolder, KeyFolder

_CALL = re.compile(r"(.*)g(\d+)-a(\d+)\.log")


def logs_of(folder: KeyFolder) -> list[Path]:
    """Those of each call's and each job's latest attempt, in the order in which to read them."""
    calls = [*_latest(folder.path, "trials/*/*.log"), *_latest(folder.path, "evaluations/*.log")]
    return calls + [log for job in folder.jobs() for log in _job_logs(folder, job)]


def _latest(run: Path, pattern: str) -> list[Path]:
    found = sorted(
        (int(match[2]), match[1], int(match[3]), log)
        for log in run.glob(pattern)
        if (match := _CALL.fullmatch(str(log)))
    )
    return list({(generation, trial): log for generation, trial, _, log in found}.values())


def _job_logs(folder: KeyFolder, job: JobFolder) -> list[Path]:
    """A submission's log has all that its attempt's has, and also what came before that began."""
    attempt, files = next(reversed(job.attempts()), None), SubmissionFiles.latest(job)
    if files and (not attempt or attempt.job_name or files.read().submitted > attempt.start):
        return [files.log] if files.exit_status() == 0 else [files.report, files.log]
    return [folder.path / attempt.log] if attempt else []
