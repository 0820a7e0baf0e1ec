import json
import os
import signal

import psutil
import pytest

import firnline
from tests.campaigns import wait_for
from tests.train.runs.in_process import finished, train

POPULATION = {
    "scheduler": "pbt",
    "population": 2,
    "generations": 2,
    "metric": "loss",
    "mode": "min",
}
AWKWARD = "a b; $(touch x) '{lr}' \"\n*"


def test_placeholders_stay_single_arguments_and_the_trial_file_agrees(campaign):
    campaign.write(
        "show.py",
        """
        import json, os, sys
        told = json.load(open(os.environ["FIRNLINE_TRIAL"]))
        seen = {"argv": sys.argv[1:], "told": told, "cwd": os.getcwd(), "set": os.environ["SET"]}
        json.dump(seen, open(told["checkpoint_dir"] + "/seen", "w"))
        print("loss: 9\\nloss:", told["params"]["lr"], "\\x1b[0m")
        """,
    )
    lineage = finished(
        campaign,
        **POPULATION,
        command=["python", "show.py", "{note}", "--lr={lr}", "{end_step}", "{{lr}}", "${HOME}"],
        resume_args=["--from", "{source_dir}/x", "{source_trial_id}", "{start_step}"],
        steps_per_generation=5,
        accept=["not-resumed"],
        metrics_from={"loss": r"loss: (\S+)"},
        setup="export SET=by-setup",
        params={"lr": {"uniform": [0, 1]}, "note": AWKWARD},
    )
    [folder] = campaign.folders("s")
    by_id = {c["id"]: c for c in lineage["checkpoints"]}
    for c in by_id.values():
        seen = json.loads((folder / c["path"] / "seen").read_text())
        argv = [AWKWARD, f"--lr={c['params']['lr']}", str(5 * c["generation"]), "{lr}", "${HOME}"]
        if parent := by_id.get(c["parent_id"]):
            argv += ["--from", f"{folder / parent['path']}/x", parent["trial_id"], "5"]
        assert seen["argv"] == argv
        assert (seen["told"]["trial_id"], seen["told"]["seed"]) == (c["trial_id"], c["seed"])
        assert (seen["cwd"], seen["set"]) == (seen["told"]["work_dir"], "by-setup")
        assert c["metrics"] == {"loss": c["params"]["lr"]}
        assert (folder / f"{c['path']}.log").read_text().count("loss: 9") == 1


def test_a_shell_script_reports_by_file_and_a_command_evaluates(campaign):
    script = campaign.write("run.sh", '#!/bin/sh\necho "{\\"loss\\": $2}" > "$1/metrics.json"\n')
    script.chmod(0o755)
    lineage = finished(
        campaign,
        **POPULATION,
        command="./run.sh {checkpoint_dir} {generation}",
        accept=["not-resumed"],
        evaluate=["cp", "{source_dir}/metrics.json", "{checkpoint_dir}"],
    )
    assert [c["metrics"]["loss"] for c in lineage["checkpoints"]] == [1, 1, 2, 2]
    assert lineage["best"]["test"] == {"loss": 1}


def test_the_working_folder_has_frozen_code_and_inputs_and_nothing_live(campaign):
    campaign.write("data/x.csv", "1")
    campaign.write("../elsewhere.csv", "2")
    campaign.write("net.yaml", "3")
    campaign.write("unlisted.txt", "live")
    campaign.write("helper.sh", "cat data/x.csv ../elsewhere.csv net.yaml > model.h5")
    campaign.write("run.sh", "sh helper.sh; touch data/new; test ! -e unlisted.txt")
    sweep = {"command": "sh run.sh", "inputs": ["data/", "../elsewhere.csv"], "code": "net.yaml"}
    lineage = finished(campaign, **sweep)
    assert (
        firnline.load_run(campaign.folders("s")[0]).checkpoint_dir() / "model.h5"
    ).read_text() == "123"
    assert os.listdir(campaign.path / "data") == ["x.csv"]
    assert [each["path"] for each in lineage["inputs"]] == ["../elsewhere.csv", "data/x.csv"]


def test_an_input_that_changed_since_launch_is_refused(campaign):
    data = campaign.write("data.csv", "1")
    campaign.configure(sweeps={"s": {"command": "cat data.csv", "inputs": "data.csv"}})
    [task] = campaign.launch().planned
    data.write_text("22")
    refused = campaign.run(*task.batch_job().command, check=False)
    assert (
        refused.returncode == 1 and "data.csv changed after this job was launched" in refused.stdout
    )


def test_a_grid_is_a_call_per_value_and_a_new_value_runs_alone(campaign):
    calls = campaign.path / "calls"
    sweep = {
        "command": [
            "sh",
            "-c",
            'echo "$1" >> "$2"',
            "sh",
            "{seed}",
            f"{calls.parent}//./calls-{{seed}}",
        ]
    }
    finished(campaign, **sweep, grid={"seed": [0, 1]})
    finished(campaign, **sweep, grid={"seed": [2, 0, 1]})
    assert [(campaign.path / f"calls-{seed}").read_text() for seed in range(3)] == [
        "0\n",
        "1\n",
        "2\n",
    ]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["sh", "-c", r"printf '\033[1moops'; exit 3"], "exited with status 3: oops"),
        (["sh", "-c", "kill -9 $$"], "killed by signal 9"),
        (["no-such-program"], "cannot start 'no-such-program'"),
        (["echo", "loss: high"], "matched 'high', which is not a number"),
        (["echo", "loss: nan"], "not a finite number"),
        (["true"], "the metric 'loss' is missing: the command printed nothing that matches 'loss"),
        (["sh", "-c", "cat /dev/zero > /dev/full"], "disk is full"),
    ],
)
def test_a_failed_command_says_why(campaign, command, said):
    status, log = train(
        campaign, command=command, metric="loss", metrics_from={"loss": r"loss: (\S+)"}
    )
    assert status == 1 and said in log


def test_pythonpath_and_an_inherited_path_both_lead_to_frozen_code(campaign):
    campaign.write("lib/net.py", "VALUE = 1")
    campaign.write("src/layers.py", "VALUE = 10")
    campaign.write("fit.py", "import net, layers; print('v', net.VALUE + layers.VALUE)")
    campaign.configure(
        sweeps={
            "s": {
                "command": "python fit.py",
                "pythonpath": "lib",
                "metrics_from": {"v": r"v (\d+)"},
            }
        }
    )
    campaign.env["PYTHONPATH"] = f"lib:{campaign.path}/src"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", campaign.env["PYTHONPATH"])
        [task] = campaign.launch().planned
    campaign.write("lib/net.py", "VALUE = 2")
    campaign.write("src/layers.py", "VALUE = 20")
    campaign.run(*task.batch_job().command)
    assert campaign.lineages("s")[0]["checkpoints"][0]["metrics"] == {"v": 11}


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_job_takes_its_program_along_and_work_dir_survives(campaign, ending):
    campaign.write(
        "run.sh", "test -e pid && exit 0\nsleep 600 &\necho $! > pid.tmp; mv pid.tmp pid\nwait\n"
    )
    campaign.configure(sweeps={"s": {"command": "sh run.sh"}})
    [task] = campaign.launch().planned
    job = campaign.spawn(*task.batch_job().command)
    [saved] = wait_for(lambda: list(task.folder.path.glob("trials/*/*/pid")))
    grandchild = psutil.Process(int(saved.read_text()))
    job.send_signal(ending)
    job.wait()
    wait_for(lambda: not grandchild.is_running() or grandchild.status() == "zombie", seconds=30)
    assert not task.finished
    campaign.run_here()
    assert [a["exit"] for a in campaign.lineages("s")[0]["jobs"]] == [
        None if ending == 9 else 143,
        0,
    ]


def test_weights_left_in_the_working_folder_are_never_lost_in_silence(campaign):
    saving = POPULATION | {"metrics_from": {"loss": r"(\d)"}}
    saving["command"] = ["sh", "-c", "echo 1 | tee model.pt"]
    status, log = train(campaign, **saving, resume_args=["{source_dir}/model.pt"])
    assert status == 1 and "it wrote model.pt in its working folder" in log
    with pytest.raises(firnline.FirnlineError, match="so it cannot resume"):
        train(campaign, **saving)
    finished(campaign, **saving, accept=["not-resumed"])
    assert len(list(campaign.folders("s")[1].rglob("model.pt"))) == 4


def test_an_output_named_like_a_leftover_is_recorded_and_spares_the_frozen_copy(campaign):
    campaign.write("model.h5", "old" * 10**6)
    finished(campaign, command=["sh", "-c", 'echo new > "$0"', "model.h5"])
    run = firnline.load_run(campaign.folders("s")[0])
    assert (run.checkpoint_dir() / "model.h5").read_text() == "new\n"
    campaign.firnline("verify")


def test_a_file_added_to_an_input_folder_never_reaches_the_job(campaign, tmp_path):
    for folder in (campaign.path / "data", tmp_path / "far"):
        campaign.write(folder / "a", "")
    sweeps = {"near": {"command": "ls data", "inputs": "data"}}
    sweeps["far"] = {"command": ["ls", str(tmp_path / "far")], "inputs": str(tmp_path / "far")}
    campaign.configure(sweeps=sweeps)
    near, far = campaign.launch().planned
    for folder in (campaign.path / "data", tmp_path / "far"):
        campaign.write(folder / "b", "")
    campaign.run(*near.batch_job().command)
    assert (near.folder.path / "trials/t00/g0001-a1.log").read_text() == "a\n"
    assert "far/b was added" in campaign.run(*far.batch_job().command, check=False).stdout
