"""Snakemake's own flags, on Firnline's rules."""

import json
import re
import uuid

from tests.campaigns import wait_for
from tests.compute.lsf.launches import LSF
from tests.planning.test_snakefile import QUICK

PREPARED = {"w": {"prepare": "build.py:build"}}


def test_lsf_runs_the_shell_line_with_what_the_flags_ask(campaign, lsf):
    rule = campaign.path / "rules/train.smk"
    rule.write_text(rule.read_text().replace('"{campaign.python', '"MARK=rule {campaign.python'))
    campaign.write("build.py", "def build(settings, out): (out / 'a').touch()")
    said = {"command": ["sh", "-c", "echo $MARK $OMP_NUM_THREADS > said"], "windows": "w"}
    campaign.configure(windows=PREPARED, sweeps={"s": said | {"resources": {"walltime": "2h"}}})
    flags = ["--set-threads", "train=3", "--set-resources", "train:mem=2GiB", "train:queue=long"]
    output = campaign.snakemake(*LSF, *flags, "--default-resources", "runtime=45").stdout
    assert "--set-resources train:queue does not reach" in output
    prepare, train = map(" ".join, lsf.calls("bsub"))
    assert "-n 1 -W 45" in prepare and "mem" not in prepare.split(" -R ")[1]
    assert "-n 3 -W 120" in train and re.search(r"rusage\[mem=2\d{3}\]", train)
    [folder] = campaign.folders("s")
    assert next(folder.glob("trials/*/*/said")).read_text() == "rule 3\n"
    assert "done" in (folder / "lineage-g1.log").read_text()


def test_a_partial_launch_plans_nothing_else(campaign):
    campaign.write("build.py", "def build(settings, out): (out / 'a').touch()")
    campaign.configure(windows=PREPARED, sweeps={"a": QUICK | {"windows": "w"}, "b": QUICK})
    campaign.snakemake("--cores", "1", "--until", "prepare")
    assert campaign.folders("w", "windows") and not (campaign.results / "sweeps").exists()
    [b] = campaign.plan().entries["sweeps", "b"]
    campaign.snakemake(b.manifest.relative_to(campaign.path), "--cores", "1")
    assert campaign.lineages("b") and not campaign.folders("a")
    assert "Every launch is finished" in campaign.firnline("resume").stdout


def test_retries_go_on_and_forcing_says_why_it_does_not(campaign, tmp_path):
    script = f"echo >> {tmp_path}/calls; test $(wc -l < {tmp_path}/calls) = 2"
    campaign.configure(sweeps={"s": {"command": ["sh", "-c", script]}})
    more = ("--set-resources", "train:runtime=10*attempt")
    said = campaign.snakemake("--cores", "1", "--retries", "1", "-p", *more).stdout
    assert '"minutes":10' in said and '"minutes":20' in said
    said = campaign.snakemake("--cores", "1", "--forcerun", "train").stdout
    assert "Forcing does not repeat finished results" in said
    assert (tmp_path / "calls").read_text() == "\n\n"
    campaign.configure(sweeps={"renamed": {"command": ["sh", "-c", script]}})
    campaign.snakemake("--cores", "1", "--forcerun", "train", check=False)
    assert (tmp_path / "calls").read_text() == "\n\n\n"


def test_local_jobs_get_gpus_of_their_own_and_take_turns_at_memory(campaign, tmp_path):
    devices, gate = [f"GPU-{uuid.uuid4()}" for _ in range(2)], tmp_path / "gate"
    script = f"touch {tmp_path}/seen-{{seed}}-$CUDA_VISIBLE_DEVICES; "
    script += f"until [ -e {gate} ]; do sleep 0.1; done"
    sweep = {"command": ["sh", "-c", script], "grid": {"seed": [0, 1]}, "resources": {"gpus": 1}}
    campaign.env["CUDA_VISIBLE_DEVICES"] = ",".join(devices)
    campaign.configure(sweeps={"s": sweep})
    first = campaign.start("--cores", "4", "--verbose")
    try:
        wait_for(lambda: len(list(tmp_path.glob("seen-*"))) == 2)
        assert {file.name[7:] for file in tmp_path.glob("seen-*")} == set(devices)
        huge = sweep | {"grid": {"seed": [2, 3]}, "resources": {"gpus": 1, "mem": "500TB"}}
        campaign.write("other.yaml", json.dumps({"sweeps": {"t": huge}}))
        second = campaign.start("--cores", "4", "--configfile", "other.yaml", "--verbose")
        wait_for(lambda: "waiting for 1 GPU(s)" in second.log.read_text())
        assert second.log.read_text().count("rule train:") == 1
    finally:
        gate.touch()
    assert (first.wait(), second.wait()) == (0, 0)
    assert re.search(r"Provided resources: .*gpus\D+2", first.log.read_text())
