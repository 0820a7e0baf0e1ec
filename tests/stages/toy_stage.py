"""A whole stage with two inputs. Tests install it as firnline/pairs/stage.py."""

from pathlib import Path

from firnline.config.resources import Resources
from firnline.config.values import Settings, Text
from firnline.jobs.job import Outcome
from firnline.jobs.runner import run_job
from firnline.stages.stage import Stage
from firnline.storage.checksums import file_sha256


class PairConfig(Settings):
    variants: Text
    run: Text
    resources: Resources = Resources()


class Pair(Stage[PairConfig]):
    name = "pair"
    section = "pairs"
    model = PairConfig
    version = 1
    inputs = {"variants": "windows", "run": "sweeps"}
    script = Path(__file__)


def run(job):
    file = job.folder.path / "pair.txt"
    file.write_text(f"{job.input('variants').relative} {job.input('run').relative}")
    return Outcome({file.name: file_sha256(file)})


STAGE = Pair()

if __name__ == "__main__":
    run_job(run)
