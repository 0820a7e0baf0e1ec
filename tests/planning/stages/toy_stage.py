"""A whole stage with two inputs. Tests install it as firnline/data/pairs/stage.py."""

from pathlib import Path

from firnline.compute.jobs.job import Outcome
from firnline.compute.jobs.runner import run_job
from firnline.core.checksums import file_sha256
from firnline.core.config.resources import Resources
from firnline.core.config.values import Settings, Text
from firnline.planning.stages.stage import Stage


class PairConfig(Settings):
    variants: Text
    run: Text
    resources: Resources = Resources()


class Pair(Stage[PairConfig]):
    name = "pair"
    section = "pairs"
    model = PairConfig
    inputs = {"variants": "windows", "run": "sweeps"}
    script = Path(__file__)


def run(job):
    file = job.folder.path / "pair.txt"
    file.write_text(f"{job.input('variants').relative} {job.input('run').relative}")
    return Outcome({file.name: file_sha256(file)})


STAGE = Pair()

if __name__ == "__main__":
    run_job(run)
