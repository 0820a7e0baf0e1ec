import psutil
import pytest

from tests.campaigns import wait_for
from tests.train.calls.programs import PBT
from tests.train.runs.in_process import finished, train


@pytest.mark.parametrize(
    ("shell", "script", "said"),
    [
        ("bash", "python raises.py 2>&1 | tee log", "exited with status 1"),
        ("bash", "python exits.py | tee log\necho done", "behind `tee` exited with status 3"),
        ("bash", "f() { sh -c 'kill -9 $$' | tee log; }\nf\ndate", "status 137"),
        ("bash", "python raises.py\necho done", "raises.py raised ValueError: no"),
        ("sh", "python raises.py 2>&1 | tee log", "raises.py raised ValueError: no"),
        ("sh", "python exits.py | tee log", "exits.py exited with 3, behind `tee`"),
        ("bash", "python exits.py | /usr/bin/tee log\ndate", "behind `tee` exited with status 3"),
        ("bash", "python exits.py | grep -v x | tee log\ndate", "exited with 3, behind `tee`"),
        ("bash", "set -o pipefail\npython exits.py | grep -v x | tee log || true", None),
        ("bash", "set -e\nlast=$(ls *.pt | tail -1)\nyes | head -1 | tee log", None),
        ("bash", "grep x /dev/null | tee log\npython exits.py | tee log || true", None),
        ("bash", "mkdir a && cd $_ && echo | tee log\nfalse | true", None),
        ("bash", "python exits.py || echo again", None),
        ("bash", "python raises.py || true", None),
        ("bash", "python exits.py\necho done", "exits.py exited with 3, though"),
        ("bash", "X=1 python -u dies.py > log 2>&1\ndate", "dies.py was killed by signal 9"),
        ("bash", "python dies.py\necho status $?", "dies.py was killed by signal 9"),
        ("bash", "python exits.py\nif [ $? = 3 ]; then echo again; fi", None),
        ("bash", "python exits.py x\n[ $?$_ = 3x ] || exit 1", None),
        ("bash", "set -ux\npython raises.py\ntrue", None),
        ("bash", "python dies.py || true\npython exits.py || echo again\nls x.py\ndate", None),
        ("bash", "python dies.py\npython dies.py not now", None),
    ],
)
def test_a_crash_that_a_script_hides_is_a_failure(campaign, shell, script, said):
    campaign.write("raises.py", "raise ValueError('no')")
    campaign.write("exits.py", "import sys; sys.exit(3)")
    campaign.write("dies.py", "import os, sys; sys.argv[1:] or os.kill(os.getpid(), 9)")
    campaign.write("job", script)
    status, log = train(campaign, command=[shell, "job"])
    assert (status == 1 and said in log) if said else status == 0, log


def test_a_functions_lines_reach_its_log_while_it_runs(campaign):
    campaign.write(
        "t.py", "def train(trial):\n print('abc')\n return {'n': len(open('/dev/fd/1').read())}"
    )
    campaign.configure(sweeps={"s": {"trainer": "t.py:train"}})
    campaign.snakemake("--cores", "1", env={"PYTHONUNBUFFERED": ""})
    assert campaign.lineages("s")[0]["checkpoints"][0]["metrics"] == {"n": 4}


@pytest.mark.parametrize(
    "leave", ["os._exit(0)", "threading.Thread(target=os._exit, args=[0]).start(); time.sleep(60)"]
)
def test_an_exit_of_the_whole_process_is_the_trainers_fault(campaign, leave):
    campaign.write("t.py", f"import os, threading, time\ndef train(trial):\n    {leave}")
    campaign.configure(sweeps={"s": {"trainer": "t.py:train"}})
    assert "the trainer called os._exit(0)" in campaign.run_here(check=False)


HANGING = """
    import subprocess, time

    def train(trial):
        (trial.checkpoint_dir / "w").touch()
        if (trial.id, trial.generation) == ("t01", 1):
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            open("pid", "w").write(str(child.pid))
            while True:
                try:
                    time.sleep(600)
                except Exception:
                    pass
        return {"loss": 1}
"""
HANGING_SCRIPT = """
    touch "$1/w"
    if [ "$2" = t01-1 ]; then setsid sleep 600 & echo $! > pid; sleep 600; fi
    echo loss 1
"""


@pytest.mark.parametrize("kind", ["function", "program"])
def test_a_hung_call_fails_alone_and_takes_its_children_along(campaign, kind):
    campaign.write("t.py", HANGING)
    campaign.write("t.sh", HANGING_SCRIPT)
    program = {"command": "sh t.sh {checkpoint_dir} {trial_id}-{generation}"}
    program["metrics_from"] = {"loss": r"loss (\d)"}
    own = {"trainer": "t.py:train"} if kind == "function" else program
    checkpoints = finished(campaign, **PBT, **own, resources={"call_timeout": "2s"})["checkpoints"]
    assert [c["status"] for c in checkpoints] == ["ok", "failed", "ok", "ok"]
    assert "`call_timeout` of 2 s" in checkpoints[1]["error"]
    pid = int(next(campaign.results.rglob("pid")).read_text())
    wait_for(
        lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie", seconds=9
    )


def test_a_call_that_hangs_in_compiled_code_is_ended_on_ray_and_not_tried_again(campaign):
    campaign.write(
        "t.py",
        """
        import ctypes, chain

        def train(trial):
            if (trial.id, trial.generation) == ("t01", 1):
                libc = ctypes.PyDLL(None)  # Its calls keep the interpreter's lock.
                libc.sleep(600)
            return chain.train(trial)
        """,
    )
    sweep = PBT | {"trainer": "t.py:train", "resources": {"call_timeout": "2s"}}
    campaign.configure(sweeps={"s": sweep | {"generations": 1}})
    campaign.run_here()
    assert "`call_timeout`" in campaign.lineages("s")[0]["checkpoints"][1]["error"]
    assert len(list(campaign.folders("s")[0].glob("trials/t01/*.log"))) == 1


def test_a_true_or_false_param_switches_a_bare_flag(campaign):
    command = ["echo", "{amp?--amp}", "{ema?--ema:--no-ema}", "amp={amp}"]
    for value, printed in (True, "--amp --ema amp=true\n"), (False, "--no-ema amp=false\n"):
        finished(campaign, command=command, params={"amp": value, "ema": value})
        assert (campaign.folders("s")[-1] / "trials/t00/g0001-a1.log").read_text() == printed
