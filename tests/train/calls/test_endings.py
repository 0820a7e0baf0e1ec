import psutil
import pytest

from tests.campaigns import wait_for
from tests.train.calls.programs import PBT
from tests.train.runs.in_process import finished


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
    import subprocess, time, chain

    def train(trial):
        chain.train(trial)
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
    (cat /dev/null ${3:+"$3/w"}; echo "$2") > "$1/w"
    if [ "$2" = t01-1 ]; then setsid sleep 600 & echo $! > pid; sleep 600; fi
    echo loss 1
"""


@pytest.mark.parametrize("kind", ["function", "program"])
def test_a_hung_call_fails_alone_and_takes_its_children_along(campaign, kind):
    campaign.write("t.py", HANGING)
    campaign.write("t.sh", HANGING_SCRIPT)
    program = {"command": "sh t.sh {checkpoint_dir} {trial_id}-{generation} {source_dir}"}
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
