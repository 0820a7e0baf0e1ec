"""A campaign folder to test in, with a private copy of the workflow that tests may edit."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from firnline.compute.batch.systems import PROFILES
from firnline.planning.campaign import plan_campaign
from firnline.planning.launch import launch

REPO = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def wait_for(condition, what="a condition", seconds=240):
    """The first true value of `condition()`."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause := min(pause * 1.2, 0.25))
    return value


@dataclass
class Campaign:
    path: Path
    env: dict = field(default_factory=dict)
    """Added to the environment of every command."""

    @classmethod
    def create(cls, path):
        path.mkdir(parents=True, exist_ok=True)
        for folder in ("workflow", "rules", "scripts", "profiles"):
            shutil.copytree(REPO / folder, path / folder)
        shutil.copy(REPO / "Snakefile", path)
        shutil.copy(REPO / "tests/chain.py", path)
        for profile in PROFILES:
            (path / profile).symlink_to(f"profiles/{profile}")
        return cls(path)

    @property
    def results(self):
        return self.path / "results"

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"))
        return file

    def configure(self, config=None, /, **sections):
        """Write config/config.yaml from YAML text, a dict, or sections as keywords."""
        text = (
            config
            if isinstance(config, str)
            else yaml.safe_dump(config or sections, sort_keys=False)
        )
        return self.write("config/config.yaml", text)

    def environment(self, extra=None):
        env = os.environ | self.env | (extra or {})
        env["PATH"] = f"{BIN}{os.pathsep}{env['PATH']}"
        paths = [str(self.path / "workflow"), env.get("PYTHONPATH")]
        env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        return {name: value for name, value in env.items() if not name.startswith("RAY_")}

    def run(self, *command, check=True, env=None, timeout=900):
        """Run to the end. `stdout` holds both streams."""
        process = self.spawn(*command, env=env, stdout=subprocess.PIPE)
        try:
            output, _ = process.communicate(timeout=timeout)
        finally:
            process.kill()
        assert not check or process.returncode == 0, output
        return subprocess.CompletedProcess(command, process.returncode, output)

    def spawn(self, *command, env=None, stdout=subprocess.DEVNULL):
        """Start a command as the leader of its own process group."""
        return subprocess.Popen(
            [str(word) for word in command],
            cwd=self.path,
            env=self.environment(env),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def snakemake(self, *arguments, **options):
        return self.run(BIN / "snakemake", *arguments, **options)

    def start(self, *arguments, env=None):
        """Start Snakemake in the background. Its output goes to the file `process.log`."""
        log = self.path / f"snakemake-{time.monotonic_ns()}.log"
        with log.open("w") as file:
            process = self.spawn(BIN / "snakemake", *arguments, env=env, stdout=file)
        process.log = log
        return process

    def firnline(self, *arguments, **options):
        return self.run(BIN / "firnline", *arguments, **options)

    def plan(self, **options):
        """Plan in this process, with the checkout's library rather than the private copy."""
        return plan_campaign(self.path / "config/config.yaml", self.path, **options)

    def launch(self, **options):
        return launch(self.plan(**options), print)

    def run_here(self, check=True, **options):
        """Plan, and run each unfinished job's command without Snakemake. Returns the output."""
        tasks = [task for task in self.launch(**options).planned if not task.finished]
        specs = [spec for task in tasks for spec in task.batch_jobs()]
        return "".join(self.run(*spec.command, check=check).stdout for spec in specs)

    def folders(self, name, section="sweeps"):
        """The key folders under a name, oldest first."""
        plans = (self.results / section / name).glob("*/plan.json")
        return [p.parent for p in sorted(plans, key=lambda p: json.loads(p.read_text())["created"])]

    def lineages(self, name):
        """lineage.json of each finished run of a sweep, oldest first."""
        files = (folder / "lineage.json" for folder in self.folders(name))
        return [json.loads(file.read_text()) for file in files if file.exists()]
