"""Code written for a Tuner. Most cases run in this process, where Ray cannot start."""

import math
import os
import shutil
import signal
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray

from firnline import FirnlineError
from firnline.train.calls.call import Context
from firnline.train.calls.ray_pool import _Worker
from tests import chain
from tests.campaigns import Campaign, wait_for
from tests.manual import example
from tests.test_manual import run_sweep
from tests.train.runs.in_process import finished, train

SWEEP = {name: value for name, value in chain.SWEEP.items() if name != "trainer"}
SWEEP["params"] = SWEEP["params"] | {"optimizer": {"beta": {"uniform": [0.8, 0.9]}, "name": "adam"}}
SWEEP["accept"] = ["unused-param"]  # Most functions here only count.
ONLY_SAVING = SWEEP | {"accept": ["unused-param", "not-resumed", "not-trained"]}

CHAINS = """
    import os, tempfile, time
    from pathlib import Path
    from ray import tune
    import chain, firnline

    def advanced(previous, config):
        trial = firnline.current_trial()
        assert 0.8 <= config["optimizer"]["beta"] <= 0.9
        time.sleep(float(os.environ.get("PAUSE", 0)))
        weights = chain.link(previous, trial.id, trial.generation, config, {})
        return weights, {"loss": int(weights[:8], 16) / 2**32}

    def loaded():
        if checkpoint := tune.get_checkpoint():
            with checkpoint.as_directory() as folder:
                return Path(folder, "weights").read_text()
        return ""

    def function(config):
        assert tune.get_context().get_trial_id() == firnline.current_trial().id
        weights = loaded()
        while True:
            weights, metrics = advanced(weights, config)
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "weights").write_text(weights)
                print("inode", Path(folder, "weights").stat().st_ino, folder, flush=True)
                tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(folder))

    def in_one_folder(config, name):
        weights, metrics = advanced(loaded(), config)
        os.makedirs("saved", exist_ok=True)
        try:
            Path("saved", name).write_text(weights)
            tune.report(metrics, checkpoint=tune.Checkpoint.from_directory("saved"))
        finally:
            Path("saved", name).write_text("written on the way out")

    given = tune.with_parameters(in_one_folder, name="weights")

    def own_file(config):
        trial = firnline.current_trial()
        source = trial.source and trial.source.checkpoint_dir / "weights"
        weights, metrics = advanced(source.read_text() if source else "", config)
        (trial.checkpoint_dir / "weights").write_text(weights)
        yield metrics

    class Class(tune.Trainable):
        weights = ""

        def step(self):
            assert self.iteration == firnline.current_trial().generation - 1
            assert self.logdir == os.getcwd() and self.trial_id == firnline.current_trial().id
            self.weights, metrics = advanced(self.weights, self.config)
            return metrics

        def save_checkpoint(self, folder):
            Path(folder, "weights").write_text(self.weights)

        def load_checkpoint(self, folder):
            self.weights = Path(folder, "weights").read_text()
"""

COUNTING = """
    import tempfile
    from pathlib import Path
    from ray import tune
    import firnline

    def train(config):
        checkpoint, own = tune.get_checkpoint(), firnline.current_trial().checkpoint_dir
        start = int(Path(checkpoint.path, "step").read_text()) if checkpoint else 0
        for step in range(start + 1, config.get("last", 10**6) + 1):
            metrics = {"loss": step, "of": {"step": step}, "done": step == config.get("done")}
            with tempfile.TemporaryDirectory() as folder:
                saves = step % config.get("every", 1) == 0
                if saves:
                    Path(own if config.get("own") else folder, "step").write_text(str(step))
                saved = saves and not config.get("own") and tune.Checkpoint.from_directory(folder)
                try:
                    tune.report(metrics, checkpoint=saved or None)
                except Exception:
                    pass
"""


def counting(campaign, steps=None, **params):
    campaign.write("count.py", COUNTING)
    sweep = {"scheduler": "random", "population": 2, "params": SWEEP["params"] | params}
    return SWEEP | sweep | {"tune": "count.py:train", "steps_per_generation": steps}


@pytest.mark.parametrize("name", ["function", "given", "own_file", "Class"])
def test_each_kind_has_the_lineage_of_a_plain_trainer(campaign, capsys, name):
    campaign.write("chains.py", CHAINS)
    lineage = finished(campaign, **SWEEP, tune=f"chains.py:{name}")
    [folder] = campaign.folders("s")
    assert lineage["exploits"] and chain.rebuilt(lineage) == chain.stored(lineage, folder)
    said = capsys.readouterr().out
    for c in lineage["checkpoints"]:
        assert c["metrics"] == {"loss": c["metrics"]["loss"], "training_iteration": c["generation"]}
        [file] = (folder / c["path"]).iterdir()
        assert file.stat().st_nlink == 1
        if name == "function":
            assert f"inode {file.stat().st_ino} {folder}" in said


@pytest.mark.parametrize("scheduler", ["pbt", "pb2"])
@pytest.mark.parametrize("name", ["pbt_function:pbt_function", "pbt_example:PBTBenchmarkExample"])
def test_rays_own_examples(campaign, scheduler, name):
    module, _, trainable = name.partition(":")
    shutil.copy(Path(find_spec("ray").origin).parent / f"tune/examples/{module}.py", campaign.path)
    sweep = {"scheduler": scheduler, "metric": "mean_accuracy", "mode": "max"}
    sweep["params"] = {"lr": {"uniform": [1e-4, 0.02]}, "checkpoint_interval": 5}
    lineage = finished(
        campaign, **SWEEP | sweep, tune=f"{module}.py:{trainable}", steps_per_generation=5
    )
    assert lineage["exploits"]
    for c in lineage["checkpoints"]:
        assert c["metrics"]["cur_lr"] == c["params"]["lr"]
        assert c["metrics"]["training_iteration"] == 5 * c["generation"]


@pytest.mark.parametrize(
    ("steps", "params", "scored"),
    [
        (3, {}, [3, 6, 9]),
        (None, {"every": 4}, [4, 8, 12]),
        (3, {"every": 2}, [4, 8, 12]),
        (3, {"every": 2, "own": True}, [4, 8, 12]),
        (2, {"own": True}, [2, 4, 6]),
        (3, {"done": 5}, [3, 5, 5]),
        (4, {"done": 7, "every": 2}, [4, 6, 6]),
        (4, {"done": 5, "every": 4}, [4, 4, 4]),
    ],
)
def test_a_score_is_always_that_of_the_saved_weights(campaign, steps, params, scored):
    lineage = finished(campaign, **counting(campaign, steps, **params))
    line = [c for c in lineage["checkpoints"] if c["trial_id"] == "t00"]
    saved = [int((campaign.folders("s")[0] / c["path"] / "step").read_text()) for c in line]
    for name in ("loss", "of/step", "training_iteration"):
        assert [c["metrics"][name] for c in line] == saved == scored
    assert [c["metrics"].get("done") for c in line] == [None, *[params.get("done") and 1] * 2]


def test_without_a_scheduler_a_function_runs_to_its_end(campaign):
    campaign.write("count.py", COUNTING)
    lineage = finished(campaign, tune="count.py:train", params={"last": 7, "every": 99})
    assert lineage["checkpoints"][0]["metrics"]["loss"] == 7


@pytest.mark.parametrize(
    ("steps", "params", "said"),
    [
        (None, {"every": 10**9}, "reported 20 time(s), and never saved a checkpoint"),
        (2, {"every": 10**9, "last": 1}, "Pass `checkpoint=` to tune.report"),
        (3, {"last": 4}, "ended after 1 of this generation's 3 report(s)"),
        (2, {"last": 2}, "ended after 0 of this generation's 2 report(s)"),
        (None, {"last": 0}, "ended without a report"),
    ],
)
def test_a_function_that_never_saves_or_ends_early_is_told(campaign, steps, params, said):
    status, log = train(campaign, **counting(campaign, steps, **params))
    assert status == 1 and said in log


@pytest.mark.parametrize(
    ("named", "said"),
    [
        ({"tune": "chain.py:train"}, "Write `trainer:` in its place"),
        ({"trainer": "odd.py:subscripts"}, "Write `tune:` in its place"),
        ({"trainer": "odd.py:gets"}, "Write `tune:` in its place"),
        ({"trainer": "odd.py:Forgetful"}, "Write `tune:` in its place"),
        ({"tune": "odd.py:Forgetful"}, "has no save_checkpoint or load_checkpoint"),
        ({"tune": "odd.py:two"}, "tune.with_parameters"),
        ({"tune": "odd.py:greedy"}, "per_trial: {gpus: 1}"),
    ],
)
def test_the_wrong_kind_is_named(campaign, named, said):
    campaign.write(
        "odd.py",
        """
        from ray import tune
        subscripts, gets = lambda config: config["lr"], lambda config: config.get("lr")
        two = lambda config, data: None
        greedy = tune.with_resources(lambda config: None, {"cpu": 1, "gpu": 1})
        class Forgetful(tune.Trainable): ...
        """,
    )
    status, log = train(campaign, **SWEEP | named)
    assert status == 1 and said in log


def test_a_built_in_trainer_is_refused_at_launch(campaign):
    campaign.configure(sweeps={"s": {"tune": "forecast"}})
    with pytest.raises(FirnlineError, match="Write `trainer:`"):
        campaign.plan()


@pytest.mark.parametrize(
    ("last", "metrics"), [("{'loss': 1}", {"loss": 2}), ("{'test': 3}", {"loss": 2, "test": 3})]
)
def test_a_single_call_has_the_metrics_of_its_checkpoint(campaign, last, metrics):
    campaign.write(
        "once.py",
        f"""
        import firnline
        from ray import tune

        def train(config):
            (firnline.current_trial().checkpoint_dir / "w").write_text("2")
            tune.report({{"loss": 2}})
            tune.report({last})
        """,
    )
    [call] = finished(campaign, tune="once.py:train")["checkpoints"]
    assert {k: v for k, v in call["metrics"].items() if k != "training_iteration"} == metrics


def test_files_of_the_users_own_are_neither_taken_nor_shared(campaign, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/weights").write_text("mine")
    campaign.write(
        "own.py",
        """
        from ray import tune
        def train(config):
            saved = tune.get_checkpoint() or tune.Checkpoint.from_directory(config["folder"])
            tune.report({"loss": 1}, checkpoint=saved)
        """,
    )
    params = SWEEP["params"] | {"folder": str(tmp_path / "mine")}
    lineage = finished(campaign, **ONLY_SAVING | {"params": params}, tune="own.py:train")
    (tmp_path / "mine/weights").open("r+").write("ours")
    assert set(chain.stored(lineage, campaign.folders("s")[0]).values()) == {"mine"}


HABITS = """
    import os, tempfile
    from pathlib import Path
    from ray import tune

    def by_epoch(config):
        step = 0
        if checkpoint := tune.get_checkpoint():
            [name] = os.listdir(checkpoint.path)
            step = int(name)
        for step in range(step + 1, 100):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, str(step), "model").mkdir(parents=True)
                Path(folder, str(step), "model/weights").write_text("w")
                tune.report({"loss": step}, checkpoint=tune.Checkpoint.from_directory(folder))

    def in_trial_dir(config):
        Path("weights").write_text(Path("table.csv").read_text())
        folder = tune.get_context().get_trial_dir()
        tune.report({"loss": 1}, checkpoint=tune.Checkpoint.from_directory(folder))

    def with_status(config):
        tune.report({"loss": 3})
        return 0

    class Short(tune.Trainable):
        def step(self):
            return {"done": True}
"""


def test_a_checkpoint_keeps_no_folder_of_an_earlier_report(campaign):
    campaign.write("habits.py", HABITS)
    lineage = finished(campaign, **ONLY_SAVING, tune="habits.py:by_epoch", steps_per_generation=2)
    assert {c["metrics"]["loss"] for c in lineage["checkpoints"]} == {2, 4, 6}


def test_a_reported_working_folder_leaves_the_inputs_out(campaign):
    campaign.write("habits.py", HABITS)
    campaign.write("table.csv", "1,2")
    [saved] = finished(campaign, tune="habits.py:in_trial_dir", inputs=["table.csv"])["checkpoints"]
    names = os.listdir(campaign.folders("s")[0] / saved["path"])
    assert "weights" in names and "table.csv" not in names


def test_a_returned_zero_does_not_replace_the_last_report(campaign):
    campaign.write("habits.py", HABITS)
    [saved] = finished(campaign, tune="habits.py:with_status")["checkpoints"]
    assert saved["metrics"] == {"loss": 3, "training_iteration": 1}


def test_a_class_with_no_limit_says_so(campaign, capsys):
    campaign.write("habits.py", HABITS)
    finished(campaign, tune="habits.py:Short")
    assert "set `steps_per_generation`" in capsys.readouterr().out


def test_ray_init_in_a_worker_gives_a_context(monkeypatch):
    node = SimpleNamespace(address_info={"gcs_address": "127.0.0.1:1"}, webui_url="")
    monkeypatch.setattr("ray._private.worker._global_node", node)
    monkeypatch.setattr("ray._private.worker.global_worker.check_connected", lambda: None)
    for name in ("init", "shutdown"):
        monkeypatch.setattr(ray, name, None)
    _Worker(Context(*[None] * 11))
    with ray.init(num_cpus=8, ignore_reinit_error=True) as context:
        assert context.address_info == node.address_info


@pytest.mark.parametrize("name", ["given", "Class"])
def test_a_killed_run_on_ray_equals_an_undisturbed_one(campaign, tmp_path, name):
    sweep = SWEEP | {"tune": f"chains.py:{name}"}
    calm = Campaign.create(tmp_path / "calm")
    for each in (calm, campaign):
        each.write("chains.py", CHAINS)
    undisturbed = finished(calm, **sweep)
    campaign.configure(sweeps={"s": sweep})
    [task] = campaign.launch().planned
    job = campaign.spawn(*task.batch_job().command, env={"PAUSE": "0.2"})
    wait_for(lambda: job.poll() or len(list(task.folder.path.glob("ledger/*.json"))) >= 5)
    os.killpg(job.pid, signal.SIGKILL)
    assert job.wait() == -signal.SIGKILL
    campaign.run_here()
    [lineage] = campaign.lineages("s")
    assert chain.history(lineage) == chain.history(undisturbed)
    assert chain.rebuilt(lineage) == chain.stored(lineage, task.folder.path)


def test_the_documented_entry(campaign):
    campaign.write("descent.py", example("ray", "# descent.py"))
    [lineage] = run_sweep(campaign, example("ray", "descent:"))
    loss = math.prod((1 - 2 * params["lr"]) ** 10 for params in lineage["best"]["schedule"])
    assert min(c["metrics"]["loss"] for c in lineage["checkpoints"]) == pytest.approx(loss)
