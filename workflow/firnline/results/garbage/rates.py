"""The rates that runs have left for the other runs of their grid."""

from contextlib import suppress
from pathlib import Path

from firnline.core.files import read_json
from firnline.core.records.layout import RATES, RUNS, key_folders


def remove_rates_of_deleted_runs(results: Path) -> None:
    """The caller holds the results."""
    for file in results.glob(f"{RATES}/[!.]*"):
        with suppress(ValueError):  # A crash of its host has left it empty.
            if (results / read_json(file)["run"]).exists():
                continue
        file.unlink()
    if not key_folders(results, RUNS):  # Otherwise a job may be about to write there.
        with suppress(OSError):
            (results / RATES).rmdir()
