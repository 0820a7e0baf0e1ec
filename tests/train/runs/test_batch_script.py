import subprocess
import sys

import pytest

from firnline.compute.batch.directives import read_directives
from firnline.core.config.resources import Resources
from tests.train.calls.programs import PBT
from tests.train.runs.in_process import finished

SCRIPT = """
    #BSUB -J fit
    #BSUB -q long -P climate
    #BSUB -n 4   # cores
    #BSUB -R "rusage[mem=8GB] span[hosts=1] select[model==A]"
    #BSUB -W 12:30
    #BSUB -o logs/%J.out
    ##BSUB -q short
    module load cuda
    source venv/bin/activate
    cd $LS_SUBCWD
    python train.py --config net.yaml 2>&1 | tee log
"""


def request(campaign, **more):
    campaign.configure(sweeps={"s": {"command": "bash batch_submit"} | more})
    planned = campaign.plan()
    return planned.planned[0].request, planned.warnings


def test_an_existing_script_is_a_sweep(campaign, monkeypatch):
    campaign.write("batch_submit", SCRIPT)
    campaign.write("net.yaml", "3")
    campaign.write(
        "train.py", "import os, only_here\nprint(os.environ['M'], open('net.yaml').read())"
    )
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", campaign.path / "venv"], check=True
    )
    (next(campaign.path.glob("venv/lib/*/site-packages")) / "only_here.py").touch()
    campaign.write("../modules/init/bash", 'module() { export M="$2"; }')
    monkeypatch.setenv("MODULESHOME", str(campaign.path.parent / "modules"))
    lineage = finished(campaign, command="bash batch_submit", metrics_from={"v": r"cuda (\d)"})
    assert (lineage["checkpoints"][0]["metrics"], lineage["warnings"]) == ({"v": 3}, [])

    asked, [warning] = request(campaign)
    assert (asked.cpus, asked.mem_mb, asked.minutes) == (4, 8192, 750)
    assert asked.lsf == {"queue": "long", "project": "climate"}
    assert "-J fit, -R select[model==A], -o logs/%J.out." in warning
    own = {"cpus": 2, "mem": "1GB", "walltime": "1h", "lsf": {"queue": "mine"}}
    asked, _ = request(campaign, resources=own)
    assert (asked.cpus, asked.mem_mb, asked.minutes, asked.lsf["queue"]) == (2, 1024, 60, "mine")
    asked, _ = request(campaign, **PBT, checkpoint="*.pt", resources={"cpus": 8})
    assert (asked.cpus, asked.bundles, asked.mem_mb) == (8, [{"CPU": 4}], 16384)


@pytest.mark.parametrize(
    ("lines", "site", "expected"),
    [
        ('-gpu "num=2:mode=shared"', {}, {"gpus": 2, "ignored": ["-gpu mode=shared"]}),
        ("-gpu -", {}, {"gpus": 1, "ignored": []}),
        ("-n 2|-gpu num=1/task", {}, {"gpus": 2}),
        ("-R rusage[ngpus_excl_p=1,mem=500]", {}, {"gpus": 1, "megabytes": 500, "ignored": []}),
        ("-n4|-R 'rusage[mem=2]'", {"mem_per": "task", "mem_unit": "GB"}, {"megabytes": 8192}),
        ("-M 16000\r|-W 90\r", {}, {"megabytes": 16000, "minutes": 90}),
        ("-M 4194304", {}, {"megabytes": 4096}),
        ("-q a|-q b|-x", {}, {"settings": {"queue": "a"}, "ignored": ["-q b", "-x"]}),
    ],
)
def test_directives_are_read_as_people_write_them(tmp_path, lines, site, expected):
    script = "".join(f"#BSUB {line}\n" for line in lines.split("|"))
    found = vars(read_directives(script, tmp_path, Resources(lsf=site))["lsf"])
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("lines", "cluster", "expected"),
    [
        ("-M 1GB", {"cgroups": True}, {"megabytes": 4096}),
        ("-M 1GB -hl", {"cgroups": True}, {"megabytes": 1024, "ignored": []}),
        ("-M 1GB -R rusage[mem=500] -gpu num=2", {}, {"megabytes": 1024, "gpus": 2}),
        ("-R rusage[mem=500] -gpu num=2", {"per_task": True}, {"megabytes": 2000, "gpus": 8}),
        ("-R rusage[ngpus_physical=1]", {"per_task": True}, {"gpus": 4}),
        ("-R rusage[ngpus_physical=1/task]", {}, {"gpus": 4}),
        ("-R rusage[mem=5/host] -gpu num=2/host", {"per_task": True}, {"megabytes": 5, "gpus": 2}),
    ],
)
def test_amounts_count_for_each_task_where_lsf_says_so(lsf, tmp_path, lines, cluster, expected):
    lsf.set(**cluster)
    found = vars(read_directives(f"#BSUB -n 4 {lines}\n", tmp_path, Resources())["lsf"])
    assert {name: found[name] for name in expected} == expected


def test_what_cannot_be_read_for_sure_is_told(campaign, lsf):
    lsf.set(down=True)
    lines = ["#BSUB -n 2 -gpu -", "# BSUB -W 5", "  #BSUB -q long", "##BSUB -x", "# BSUB is LSF's"]
    campaign.write("batch_submit", "\n".join([*lines, "true"]))
    asked, warnings = request(campaign)
    assert (asked.minutes, asked.lsf) == (None, {})
    assert "not read as directives: `# BSUB -W 5`, `  #BSUB -q long`." in "".join(warnings)
    assert "bparams does not answer" in "".join(warnings)
