"""Whole campaigns through real `snakemake --profile lsf` and the stand-in."""

import json
import shutil
import signal
import sys

import pytest

from firnline.core.checksums import file_sha256
from firnline.core.records.layout import KeyFolder
from tests import chain
from tests.campaigns import Campaign, wait_for
from tests.compute.lsf.launches import LSF, finish, hear, kill, manifests
from tests.lsf.namespace import isolating_prefix

DATA = {
    "datasets": {
        "air": {
            "files": "package:iris_sample_data/sample_data/{member}_north_america.nc",
            "variables": "air_temperature",
            "period": [1860, 1919],
        }
    },
    "windows": {"annual": {"dataset": "air", "length": [2, 4]}},
}
SMALL = chain.SWEEP | {"population": 2, "generations": 2}

# Waits at a gate, if the test has shut one.
GATED = """
    import os, pathlib, time

    def train(trial):
        gate = pathlib.Path(os.environ["GATES"], trial.params["name"])
        gate.with_suffix(".reached").touch()
        while gate.exists():
            time.sleep(0.05)
        return {"loss": 1}
"""


@pytest.fixture
def gates(campaign, tmp_path):
    campaign.write("gated.py", GATED)
    campaign.env["GATES"] = str(tmp_path)
    return tmp_path


def gated(*names):
    return {name: {"trainer": "gated.py:train", "params": {"name": name}} for name in names}


def metrics(lineage):
    return [checkpoint["metrics"] for checkpoint in lineage["checkpoints"]]


def test_held_jobs_run_what_was_there_at_launch(campaign, lsf, submit, tmp_path):
    campaign.write("helper.py", "VALUE = 1")
    campaign.write("lib/tool.py", "VALUE = 3")
    campaign.write("main.py", "import tool; print('loss:', tool.VALUE)")
    campaign.write(
        "train.py",
        """
        import helper, firnline.train.calls.worker as library

        def train(trial):
            import ray
            in_worker = ray.get_runtime_context().get_actor_id() is not None
            edited = hasattr(library, "EDITED")
            loss = 20 + helper.VALUE + trial.params["extra"]
            return {"loss": loss, "ray": in_worker, "new": edited}
        """,
    )
    searched = SMALL | {"trainer": "train.py:train", "params": SMALL["params"] | {"extra": 300}}
    searched["accept"] = ["not-resumed", "unused-param"]
    command = {
        "command": ["python", "main.py"],
        "pythonpath": ["lib"],
        "metrics_from": {"loss": r"loss: (\S+)"},
    }
    config = campaign.configure(sweeps={"searched": searched, "command": command})
    edits = {
        "train.py": ("campaign/train.py", "def train(trial): return {'loss': -1}"),
        "helper.py": ("campaign/helper.py", "VALUE = 2"),
        "scripts/train.py": ("__main__.py", "raise SystemExit('the live script ran')"),
        "workflow/firnline/train/calls/worker.py": ("firnline/train/calls/worker.py", "EDITED = 1"),
    }
    at_launch = {frozen: file_sha256(campaign.path / live) for live, (frozen, _) in edits.items()}
    packages = tmp_path / "packages"
    (packages / "gadget-1.0.dist-info").mkdir(parents=True)

    lsf.hold()
    process = submit(env={"PYTHONPATH": f"{campaign.path / 'lib'}:lib:.:{packages}"})
    lsf.wait_for_jobs(2)
    for live, (_, text) in edits.items():
        campaign.write(live, text)
    campaign.write("lib/tool.py", "VALUE = 4")
    config.write_text(config.read_text().replace("300", "900"))
    (packages / "gadget-1.0.dist-info").rename(packages / "gadget-2.0.dist-info")
    lsf.release()
    finish(process)

    [run], [call] = campaign.lineages("searched"), campaign.lineages("command")
    assert metrics(run) == [{"loss": 321, "ray": 1, "new": 0}] * 4
    assert {name: run["code"]["files"][name] for name in at_launch} == at_launch
    assert metrics(call) == [{"loss": 3}]
    [attempt] = call["jobs"]
    assert attempt["lsf_id"] in {job["id"] for job in lsf.jobs()}
    assert attempt["changed_packages"] == {"gadget": ["1.0", "2.0"]}
    assert KeyFolder(campaign.folders("command")[0]).request().python != sys.executable
    assert lsf.processes() == []


def test_two_launches_each_run_their_own_code_and_share_their_data(campaign, lsf, submit):
    sweep = {"windows": "annual", "trainer": "train.py:train"}
    campaign.configure(
        datasets=DATA["datasets"],
        windows={"annual": {"dataset": "air", "length": 2}},
        sweeps={"first": sweep},
    )
    campaign.write("train.py", "def train(trial): return {'loss': 1}")
    lsf.hold()
    first = submit()
    hear(first, "is submitted")
    campaign.write("train.py", "def train(trial): return {'loss': 2}")
    second = submit()
    hear(second, "is adopted")
    lsf.release()
    finish(first)
    finish(second)
    assert [metrics(run) for run in campaign.lineages("first")] == [[{"loss": 1}], [{"loss": 2}]]
    names = sorted(job["name"].split("-")[1] for job in lsf.jobs())
    assert names == ["air", "annual", "first", "first"]


def test_lsf_on_one_host_or_two_gives_the_local_keys_and_lineage(campaign, lsf):
    sweep = chain.SWEEP | {"windows": "annual", "variant": "mutate"}
    campaign.configure(**DATA, sweeps={"search": sweep})
    campaign.run_here()
    [local], keys = campaign.lineages("search"), sorted(campaign.results.glob("*/*/*/plan.json"))
    shutil.rmtree(campaign.results)

    campaign.configure(**DATA, sweeps={"search": sweep | {"resources": {"nodes": 2}}})
    campaign.run(*isolating_prefix() or [], "snakemake", *LSF)
    [run], [folder] = campaign.lineages("search"), campaign.folders("search")
    assert sorted(campaign.results.glob("*/*/*/plan.json")) == keys
    assert local["exploits"]
    assert chain.history(run) == chain.history(local)
    assert chain.stored(run, folder) == chain.rebuilt(run)
    nodes = {json.loads(record.read_text())["node"] for record in folder.glob("ledger/*.json")}
    assert nodes == set(run["jobs"][0]["hosts"]) == {"127.0.0.1", "127.0.0.2"}
    assert manifests(campaign, "air", "datasets")[0]["jobs"][0]["lsf_id"] == "101"
    lsf.wait_until_idle()
    assert lsf.processes() == []


def test_adopted_jobs_count_against_the_job_limit(campaign, lsf, submit):
    grid = {"trainer": "chain.py:train", "grid": {"params.n": list(range(30))}}
    lsf.hold()
    campaign.configure(sweeps={"early": grid})
    first = submit("--jobs", "3")
    hear(first, "is submitted", 3)
    kill(first)
    campaign.configure(sweeps={"before": grid, "early": grid, "later": grid})
    second = submit("--jobs", "3")
    hear(second, "LSF job", 3)
    assert len(lsf.jobs()) == 3


def test_ctrl_c_cancels_its_own_jobs_and_resume_continues_them(campaign, lsf, submit, gates):
    campaign.configure(sweeps=gated("shared"))
    lsf.hold()
    first = submit()
    [shared] = lsf.wait_for_jobs(1)
    campaign.configure(sweeps=gated("shared", "running", "pending"))
    (gates / "running").touch()
    second = submit()
    hear(second, "LSF job", 3)
    lsf.start(next(job for job in lsf.jobs() if "running" in job["name"]))
    wait_for((gates / "running.reached").exists)
    second.send_signal(signal.SIGINT)
    finish(second, 1)
    assert {job["reason"] for job in lsf.wait_for_jobs(2, "EXIT")} == {"TERM_OWNER"}
    assert [job["id"] for job in lsf.jobs("PEND")] == [shared["id"]]
    (gates / "running").unlink()
    lsf.release()
    finish(first)

    campaign.configure(sweeps=gated("other"))
    campaign.write("gated.py", "raise RuntimeError('edited')")
    campaign.firnline("resume", *LSF)
    assert [len(campaign.lineages(name)) for name in ("running", "pending", "other")] == [1, 1, 0]
    assert len(lsf.jobs()) == 5


def test_failures_are_explained_and_stop_no_other_sweep(campaign, lsf, submit, gates):
    campaign.write("bad.py", "def train(trial): raise KeyError('the planted fault')")
    hungry = "import time; kept = b'x' * (200 << 20); time.sleep(2)"
    sweeps = gated("good", "refused") | {
        "bad": {"trainer": "bad.py:train"},
        "hungry": {"command": ["python", "-c", hungry], "resources": {"mem": "200MB"}},
    }
    sweeps["refused"]["resources"] = {"lsf": {"queue": "nowhere"}}
    campaign.configure(sweeps=sweeps)
    lsf.set(hold=True, noise=True)
    process = submit()
    for job in lsf.wait_for_jobs(3):
        lsf.change(job, shown="UNKWN")
    hear(process, "is UNKWN", 3)
    lsf.fault("bjobs", "fail", "fail")
    hear(process, "bjobs answers again")
    for job in lsf.jobs():
        lsf.change(job, shown=None)
    lsf.release()
    output = finish(process, 1)
    assert "nowhere: No such queue. Job not submitted." in output
    assert f"Log: {campaign.folders('bad')[0]}/jobs/main/submission-0001.log\n" in output
    assert "KeyError: 'the planted fault'" in output
    assert "ran out of memory and gets 400 MB" in output
    assert [len(campaign.lineages(name)) for name in sweeps] == [1, 0, 0, 1]


def test_runs_outlast_the_wall_clock(campaign, lsf, submit, gates):
    campaign.write(
        "slow.py",
        """
        import os, pathlib, time
        import chain

        def stall(name):
            if not (mark := pathlib.Path(os.environ["GATES"], name)).exists():
                mark.touch()
                time.sleep(600)

        def train(trial):
            if trial.generation == 2:
                stall("search")
            return chain.train(trial)

        def save_own(trial):
            with open(trial.work_dir / "epochs", "a") as file:
                file.write("x")
            stall("own")
            return {"epochs": len((trial.work_dir / "epochs").read_text())}
        """,
    )
    search = SMALL | {"trainer": "slow.py:train"}
    # One attempt without progress would end the search, so only its progress can save it.
    search["resources"] = {"walltime": "1:30", "lsf": {"max_attempts": 1}}
    campaign.configure(sweeps={"search": search, "own": {"trainer": "slow.py:save_own"}})
    lsf.set(kill_interval=120)  # On a busy machine, Ray takes a while to end.
    process = submit()
    for name, reason in ("own", "TERM_PREEMPT"), ("search", "TERM_RUNLIMIT"):
        wait_for((gates / name).exists)
        lsf.end(next(job for job in lsf.jobs() if f"fl-{name}" in job["name"]), reason)
    assert "reached its wall time (TERM_RUNLIMIT, exit status 140)" in finish(process)
    [run], [folder] = campaign.lineages("search"), campaign.folders("search")
    assert [attempt["exit"] for attempt in run["jobs"]] == [140, 0]
    assert [c["status"] for c in run["checkpoints"]] == ["ok"] * 4
    assert chain.stored(run, folder) == chain.rebuilt(run)
    assert metrics(campaign.lineages("own")[0]) == [{"epochs": 2}]
    assert {job["minutes"] for job in lsf.jobs()} == {0, 90}
    lsf.wait_until_idle()
    assert lsf.processes() == []


def test_a_sites_settings_and_odd_text_reach_the_job(lsf, tmp_path):
    campaign = Campaign.create(tmp_path / 'it\'s a "$HOME" (1)\n#BSUB -q x')
    lsf.set(unit="GB", per_task=True)
    campaign.write(
        "profiles/lsf/site.yaml",
        """
        queue: long
        project: $USER's ~
        mem_per: task
        setup: export LOADED=7
        """,
    )
    campaign.write("t.py", "import os\ndef t(trial): return {'set': int(os.environ['LOADED'])}")
    own = {"queue": "gpu", "setup": ["export LOADED=8"], "extra_args": ["-G", "a b"]}
    campaign.configure(
        sweeps={
            "usual": {"trainer": "t.py:t", "resources": {"cpus": 16, "mem": "32GB"}},
            "own": {"trainer": "t.py:t", "resources": {"lsf": own}},
        }
    )
    campaign.snakemake("--profile", "lsf")
    own, usual = sorted(lsf.jobs(), key=lambda job: job["name"])
    assert (usual["queue"], usual["project"], own["queue"]) == ("long", "$USER's ~", "gpu")
    assert usual["hosts"] == [["127.0.0.1", 16]]
    assert usual["reserved_kb"] == usual["limit_kb"] == 32 << 20
    assert own["arguments"][-2:] == ["-G", "a b"]
    assert [metrics(campaign.lineages(n)[0]) for n in ("usual", "own")] == [
        [{"set": 7}],
        [{"set": 8}],
    ]


def test_a_users_shell_rules_are_submitted_and_others_are_refused_by_name(campaign, lsf):
    campaign.configure(sweeps={})
    # As the profiles that users already have name it.
    profile = "executor: firnline-lsf\nfirnline-lsf-site: site.yaml\njobs: 9\nkeep-going: true"
    campaign.write("profiles/lsf/config.yaml", profile)
    campaign.write("profiles/lsf/site.yaml", "queue: long")
    rules = """
rule good:
    output: "out/a b.txt"
    threads: 3
    resources: mem_mb=100, runtime=7
    shell: "echo {threads} > {output:q}"

rule bad:
    output: "half.txt"
    shell: "echo half > {output}; false | cat"

rule inline:
    output: "inline.txt"
    benchmark: "inline.tsv"
    run: pass
"""
    with (campaign.path / "Snakefile").open("a") as snakefile:
        snakefile.write(rules)
    refused = campaign.snakemake("good", "inline", *LSF, check=False)
    assert "rule inline uses `benchmark:` and `run:`" in refused.stdout
    assert (refused.returncode, lsf.jobs()) == (1, [])

    assert campaign.snakemake("good", "bad", *LSF, check=False).returncode == 1
    assert (campaign.path / "out/a b.txt").read_text() == "3\n"
    assert not (campaign.path / "half.txt").exists()
    good = next(job for job in lsf.jobs() if "good" in job["name"])
    assert (good["hosts"][0][1], good["limit_kb"], good["minutes"]) == (3, 100 << 10, 7)
    assert good["queue"] == "long"
