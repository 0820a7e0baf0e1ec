import json
import shutil

import pytest
import yaml

import firnline
from tests import chain
from tests.campaigns import REPO
from tests.train.runs.boards import scalars
from tests.train.runs.in_process import finished, train

FAULTY = """
    import errno, os, pathlib
    import chain

    def train(trial):
        with open(os.environ["CALLS"], "a") as calls:
            print(trial.id, trial.generation, file=calls)
        metrics = chain.train(trial)
        here = (f"{trial.id}:{trial.generation}", f"*:{trial.generation}")
        if any(place in os.environ.get("FIRNLINE_FAIL", "").split() for place in here):
            FAULT
        return metrics

    def test(trial):
        (trial.checkpoint_dir / "saw").write_text(trial.source.checkpoint_id)
        return {"test_loss": trial.source.generation}
"""


@pytest.fixture
def faulty(campaign, monkeypatch):
    """Writes a chain trainer that runs `fault` at the places that $FIRNLINE_FAIL lists."""

    def write(fault="raise ValueError('no good')", fail="", **settings):
        campaign.write("faulty.py", FAULTY.replace("FAULT", fault))
        monkeypatch.setenv("FIRNLINE_FAIL", fail)
        monkeypatch.setenv("CALLS", str(campaign.write("calls", "")))
        return chain.SWEEP | {"trainer": "faulty.py:train"} | settings

    return write


def calls(campaign):
    return (campaign.path / "calls").read_text().splitlines()


@pytest.mark.parametrize("scheduler", ["pbt", "pb2", "random"])
def test_lineage_alone_rebuilds_every_checkpoint(campaign, scheduler):
    lineage = finished(campaign, **chain.SWEEP | {"scheduler": scheduler, "generations": 5})
    [folder] = campaign.folders("s")
    assert len(lineage["checkpoints"]) == 20
    assert chain.rebuilt(lineage) == chain.stored(lineage, folder)
    replaced = {"pbt": 1, "pb2": 2, "random": 0}[scheduler]
    assert len(lineage["exploits"]) == 4 * replaced
    assert len(list(folder.rglob("weights"))) == 20
    by_id = {c["id"]: c for c in lineage["checkpoints"]}
    for exploit in lineage["exploits"]:
        child = by_id[f"{exploit['trial_id']}-g{exploit['generation']:04}"]
        source = by_id[exploit["source_checkpoint_id"]]
        peers = [c for c in by_id.values() if c["generation"] == source["generation"]]
        peers.sort(key=lambda c: c["metrics"]["loss"])
        assert source in peers[:replaced]
        assert child["trial_id"] in [c["trial_id"] for c in peers[-replaced:]]
        assert (child["parent_id"], source["trial_id"]) == (
            source["id"],
            exploit["source_trial_id"],
        )
        assert (exploit["params_before"], exploit["params_after"]) == (
            source["params"],
            child["params"],
        )
    best = min(by_id.values(), key=lambda c: c["metrics"]["loss"])
    assert lineage["best"]["checkpoint_id"] == best["id"]
    assert len(lineage["best"]["schedule"]) == best["generation"]
    assert lineage["best"]["test"] is None


def test_the_source_names_the_trial_and_folder_of_the_weights(campaign):
    campaign.write(
        "told.py",
        """
        import dataclasses, json, chain

        def train(trial):
            assert not list(trial.checkpoint_dir.iterdir())
            source = trial.source and dataclasses.asdict(trial.source)
            (trial.checkpoint_dir / "source").write_text(json.dumps(source, default=str))
            metrics = chain.train(trial)
            trial.params.clear()
            return metrics
        """,
    )
    lineage = finished(campaign, **chain.SWEEP | {"trainer": "told.py:train"})
    [folder] = campaign.folders("s")
    by_id = {c["id"]: c for c in lineage["checkpoints"]}
    assert chain.rebuilt(lineage) == chain.stored(lineage, folder)
    for child in by_id.values():
        parent = by_id.get(child["parent_id"])
        assert json.loads((folder / child["path"] / "source").read_text()) == (
            parent
            and {key: parent[key] for key in ("trial_id", "generation", "params", "variant")}
            | {
                "checkpoint_id": parent["id"],
                "checkpoint_dir": str(folder / parent["path"]),
                "trial_dir": str(folder / "trials" / parent["trial_id"]),
            }
        )


@pytest.mark.parametrize("scheduler", ["pbt", "pb2"])
def test_raising_generations_continues_and_lowering_trains_nothing(campaign, faulty, scheduler):
    short = finished(campaign, **faulty(scheduler=scheduler, generations=2))
    stepwise = finished(campaign, **faulty(scheduler=scheduler, generations=5))
    assert len(calls(campaign)) == 12
    lowered = finished(campaign, **faulty(scheduler=scheduler, generations=3))
    assert calls(campaign) == []
    assert lowered["checkpoints"] == stepwise["checkpoints"][:12]
    assert finished(campaign, **faulty(scheduler=scheduler, generations=2)) == short
    assert len(campaign.folders("s")) == 1
    shutil.rmtree(campaign.results)
    at_once = finished(campaign, **faulty(scheduler=scheduler, generations=5))
    assert chain.history(at_once) == chain.history(stepwise)


@pytest.mark.parametrize("scheduler", ["pbt", "pb2"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise ValueError('no good')", "ValueError: no good"),
        ("raise SystemExit(3)", "sys.exit(3)"),
        ("return {'loss': float('nan')}", "nan"),
        ("return {'loss': float('-inf')}", "-inf"),
        ("return {'los': 0, 'acc': 1}", "returned: los, acc"),
        ("raise RuntimeError('</torch_1>: No space left on device (28)')", "torch_1"),
        ("return 0.0", "returned a float"),
    ],
)
def test_failed_trials_go_on_from_healthy_weights(campaign, faulty, scheduler, fault, cause):
    lineage = finished(campaign, **faulty(fault, "t00:2 t01:2 t03:2", scheduler=scheduler))
    failed = [c for c in lineage["checkpoints"] if c["status"] == "failed"]
    assert [c["id"] for c in failed] == ["t00-g0002", "t01-g0002", "t03-g0002"]
    assert all(cause in c["error"] and c["path"] is None for c in failed)
    assert {c["parent_id"] for c in lineage["checkpoints"][8:]} == {"t02-g0002"}
    assert lineage["best"]["checkpoint_id"] not in {c["id"] for c in failed}
    assert chain.rebuilt(lineage) == chain.stored(lineage, campaign.folders("s")[0])


def test_the_control_retries_from_its_own_last_good_checkpoint(campaign, faulty):
    lineage = finished(campaign, **faulty(fail="t00:1 t01:2", scheduler="random", keep="best"))
    parents = {c["id"]: c["parent_id"] for c in lineage["checkpoints"]}
    assert (parents["t00-g0002"], parents["t01-g0003"]) == (None, "t01-g0001")
    assert lineage["exploits"] == []


def test_a_wholly_failed_generation_stops_the_run_and_is_tried_again(campaign, faulty):
    status, log = train(campaign, **faulty(fail="*:2"))
    assert status == 1
    assert 'faulty.py", line 10, in train' in log and "ValueError: no good" in log
    lineage = finished(campaign, **faulty())
    assert len(calls(campaign)) == 8
    assert {c["status"] for c in lineage["checkpoints"]} == {"ok"}
    assert [job["exit"] for job in lineage["jobs"]] == [1, 0]


@pytest.mark.parametrize(
    "fault",
    [
        "open('/dev/full', 'wb', buffering=0).write(b'x')",
        "raise RuntimeError('save failed') from OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))",
    ],
)
def test_a_full_disk_fails_the_job_and_no_trial(campaign, faulty, fault):
    status, log = train(campaign, **faulty(fault, "t02:2"))
    assert status == 1 and "disk is full" in log
    lineage = finished(campaign, **faulty(fault))
    assert "t02 2" in calls(campaign) and "t02 1" not in calls(campaign)
    assert {c["status"] for c in lineage["checkpoints"]} == {"ok"}


def test_failures_after_a_change_of_one_setting_are_pointed_out(campaign):
    campaign.write(
        "shaped.py",
        """
        import chain

        def train(trial):
            if trial.source and trial.source.params["width"] != trial.params["width"]:
                raise RuntimeError("size mismatch")
            return chain.train(trial)
        """,
    )
    params = {"lr": {"uniform": [0, 1]}, "width": {"int": [8, 64]}}
    sweep = chain.SWEEP | {"trainer": "shaped.py:train", "params": params}
    status, log = train(campaign, **sweep)
    [warning] = campaign.lineages("s")[0]["warnings"]
    assert status == 0 and "of width" in warning and "mutate: false" in warning and warning in log
    params["width"]["mutate"] = False
    assert finished(campaign, **sweep)["warnings"] == []


def test_only_the_winner_is_evaluated_and_only_once(campaign, faulty):
    lineage = finished(campaign, **faulty(evaluate="faulty.py:test"))
    [folder] = campaign.folders("s")
    best = lineage["best"]
    assert best["test"] == {"test_loss": len(best["schedule"])}
    assert (folder / lineage["evaluation"] / "saw").read_text() == best["checkpoint_id"]
    (folder / "lineage-g3.json").unlink()
    (folder / "committed.lineage-g3.json").unlink()
    assert finished(campaign, **faulty(evaluate="faulty.py:test"))["best"] == best
    assert len(list(folder.rglob("saw"))) == 1


def test_keep_best_leaves_the_winner_and_what_a_resume_needs(campaign):
    everything = finished(campaign, **chain.SWEEP | {"generations": 8})
    shutil.rmtree(campaign.results)
    lineage = finished(campaign, **chain.SWEEP | {"generations": 6, "keep": "best"})
    [folder] = campaign.folders("s")
    kept = {c["id"] for c in lineage["checkpoints"] if (folder / c["path"]).exists()}
    assert kept == {lineage["best"]["checkpoint_id"], *(f"t0{i}-g0006" for i in range(4))}
    gone = next(c["id"] for c in lineage["checkpoints"] if c["id"] not in kept)
    with pytest.raises(firnline.FirnlineError, match="keep: best"):
        firnline.load_run(folder).checkpoint_dir(gone)
    longer = finished(campaign, **chain.SWEEP | {"generations": 8, "keep": "best"})
    assert chain.history(longer) == chain.history(everything)


def test_a_lost_source_stops_the_job_instead_of_failing_trials(campaign):
    finished(campaign, **chain.SWEEP | {"generations": 1})
    shutil.rmtree(campaign.folders("s")[0] / "trials/t00")
    status, log = train(campaign, **chain.SWEEP | {"scheduler": "pbt"})
    assert status == 1 and "t00-g0001 is needed" in log


def test_tensorboard_has_each_metric_once_after_a_resume(campaign, faulty):
    train(campaign, **faulty(fail="*:3"))
    lineage = finished(campaign, **faulty())
    boards = scalars(campaign.folders("s")[0])
    seen = [(trial, *point) for trial, tags in boards.items() for point in tags["loss"]]
    recorded = (
        (c["trial_id"], c["generation"], c["metrics"]["loss"]) for c in lineage["checkpoints"]
    )
    assert seen == [(trial, step, pytest.approx(loss)) for trial, step, loss in sorted(recorded)]


def test_the_papers_toy_needs_exploits(campaign):
    shutil.copytree(REPO / "config/examples", campaign.path / "config/examples")
    sweep = yaml.safe_load((REPO / "config/examples/toy.yaml").read_text())["sweeps"]["toy"]
    finished(campaign, **sweep)
    runs = map(firnline.load_run, campaign.folders("s"))
    best = {run.lineage.label["scheduler"]: run.best.metrics["q"] for run in runs}
    assert best["pbt"] >= 1.19 and best["pb2"] >= 1.19
    assert best["random"] == pytest.approx(0.39, abs=0.001)


def test_a_library_imported_inside_the_trainer_is_seeded(campaign):
    campaign.write("t.py", "def train(trial):\n import numpy\n return {'x': numpy.random.rand()}")
    campaign.configure(sweeps={"s": {"trainer": "t.py:train"}})
    campaign.run_here()
    assert campaign.lineages("s")[0]["checkpoints"][0]["metrics"] == {"x": 0.5488135039273248}
