"""An existing sbatch script as a sweep's command."""

import pytest

from firnline.compute.slurm.directives import read_directives
from firnline.compute.slurm.site import SlurmSite
from firnline.core.errors import FirnlineError
from tests.train.runs.in_process import finished
from tests.train.runs.test_batch_script import request

SCRIPT = """
    #!/bin/bash
    #SBATCH --job-name=fit
    #SBATCH -p long --account climate
    #SBATCH --nodes=1 --ntasks-per-node=1
    #SBATCH -c4   # cores
    #SBATCH --mem-per-cpu=2G
    #SBATCH --time=1-00:30
    ##SBATCH -p short
    # SBATCH --qos=high
    cd $SLURM_SUBMIT_DIR
    #SBATCH --gres=gpu:1
    srun -n 1 --cpus-per-task=4 --cpu-bind cores -u python train.py "two words" | tee log
"""


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("-t 90", {"minutes": 90}),
        ("-t 10:01", {"minutes": 11}),
        ("--time 2:30:00", {"minutes": 150}),
        ("--time=2-1", {"minutes": 2940}),
        ("-t 5\n-t 0-00:07:00", {"minutes": 7}),
        ("-t 0 --mem=0 --exclusive", {"ignored": ["--time=0", "--mem=0", "--exclusive"]}),
        ("--mem=500", {"megabytes": 500}),
        ("--mem 16gb", {"megabytes": 16384}),
        ("-n 4 --mem-per-cpu=1000M", {"cpus": 4, "megabytes": 4000, "changing_work": []}),
        ("--tasks-per-node=2 -c 3 --gpus-per-task=1", {"cpus": 6, "gpus": 2}),
        ("--gres=gpu", {"gpus": 1}),
        ("--gres gpu:2,lscratch:10", {"gpus": 2, "ignored": ["--gres=lscratch:10"]}),
        ("--gres=gpu:1g.5gb:2", {"gpus": 2, "settings": {"gpu_type": "1g.5gb"}}),
        ("--gres=gpu:2080ti", {"gpus": 1, "settings": {"gpu_type": "2080ti"}}),
        ("-G a100:2 --cpus-per-gpu=4 --mem-per-gpu=1G", {"cpus": 8, "megabytes": 2048}),
        ('-C "a100|h100" -q debug', {"settings": {"qos": "debug", "constraint": "a100|h100"}}),
        ("--export=ALL --comment=it's", {"changing_work": []}),
        ("-a 1-9%2 -N2", {"changing_work": ["--array=1-9%2", "--nodes=2"]}),
        ("--export=ALL,SEED=1", {"changing_work": ["--export=ALL,SEED=1"]}),
    ],
)
def test_directives_are_read_as_people_write_them(lines, expected):
    script = "".join(f"#SBATCH {line}\r\n" for line in lines.split("\n"))
    found = vars(read_directives(script, SlurmSite()))
    assert {name: found[name] for name in expected} == expected


def test_a_script_gives_its_defaults_and_runs_where_there_is_no_srun(campaign):
    campaign.write("batch_submit", SCRIPT)
    campaign.write("train.py", "import sys\nprint('words', len(sys.argv))")
    lineage = finished(campaign, command="bash batch_submit", metrics_from={"v": r"words (\d)"})
    assert (lineage["checkpoints"][0]["metrics"], lineage["warnings"]) == ({"v": 2}, [])

    asked, warnings = request(campaign, resources={"slurm": {"account": "mine"}})
    assert (asked.cpus, asked.gpus, asked.mem_mb, asked.minutes) == (4, 0, 8192, 1470)
    assert (asked.slurm, asked.lsf) == ({"partition": "long", "account": "mine"}, {})
    assert "are ignored: --job-name=fit." in warnings[0]
    assert "`# SBATCH --qos=high`, `#SBATCH --gres=gpu:1`" in warnings[1]


@pytest.mark.parametrize(
    ("line", "is_refused"),
    [("srun python bad.py", True), ("srun python bad.py || true", False)],
)
def test_a_crash_behind_srun_is_seen(campaign, line, is_refused):
    campaign.write("batch_submit", f"#SBATCH -t 5\n{line}\necho v 1")
    campaign.write("bad.py", "raise ValueError")
    campaign.configure(sweeps={"s": {"command": "bash batch_submit"}})
    assert ("accept: [crashed-step]" in campaign.run_here(check=False)) == is_refused


def test_several_tasks_are_refused_until_the_entry_asks_for_them(campaign):
    campaign.write("batch_submit", "#SBATCH -n 4 -c 2\nsrun ./model")
    with pytest.raises(FirnlineError, match="without its directive `--ntasks=4`"):
        request(campaign)
    asked, _ = request(campaign, resources={"slurm": {"extra_args": ["--ntasks=4"]}})
    assert asked.cpus == 2
