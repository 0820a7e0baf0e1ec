import json
import os
import shutil

import pytest

from tests.campaigns import Campaign
from tests.quick import CONFIG, SWEEP, command, contents, finish, write_member

CODE = """
    from pathlib import Path

    def build(settings, out):
        (out / "rows").write_text("1")

    def once(trial):
        Path("model.h5").write_text("weights")
        return {"loss": 1}

    def forgetful(trial):
        Path("notes").write_text(trial.id)
        return {"loss": trial.generation}

    def test(trial):
        (trial.checkpoint_dir / "plot").write_text("picture")
        return {"test_loss": 0.5}
"""
RUN = "results/sweeps/s/*"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    campaign = Campaign.create(tmp_path_factory.mktemp("verify") / "campaign")
    shutil.rmtree(campaign.path / "workflow")
    write_member(campaign, "a")
    campaign.write("own.py", CODE)
    campaign.write("events.csv", "1,2")
    windows = CONFIG["windows"] | {"p": {"prepare": "own.py:build", "inputs": "events.csv"}}
    sweeps = {
        "s": SWEEP | {"windows": "w", "evaluate": "own.py:test"},
        "once": {"trainer": "own.py:once", "windows": "p", "inputs": "events.csv"},
        "pruned": SWEEP | {"keep": "best", "generations": 4},
        "scratch": SWEEP
        | {
            "trainer": "own.py:forgetful",
            "keep": "best",
            "generations": 3,
            "accept": ["not-resumed", "unused-param"],
        },
    }
    finish(campaign, CONFIG | {"windows": windows, "sweeps": sweeps})
    return campaign


@pytest.fixture
def moved(original, tmp_path):
    """So every test also shows that a campaign can move."""
    return Campaign(shutil.copytree(original.path, tmp_path / "moved", symlinks=True))


def one(campaign, pattern):
    return min(campaign.path.glob(pattern))


def flip(path):
    """Change one byte, and neither the size nor the time."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[-1] = 32 if content[-1] == 10 else content[-1] ^ 1
    path.chmod(0o644)
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def findings(text):
    return {line.split(" (")[0].strip() for line in text.splitlines() if line.startswith("  ")}


def test_sound_results_pass_and_nothing_is_written(moved, capsys):
    (moved.path / "data/a.nc").touch()
    before = contents(moved.path)
    code, text = command(moved, capsys, "verify")
    assert code == 0 and text.count("ok  ") == 7 and "removed by `keep: best`" in text, text
    assert contents(moved.path) == before


@pytest.mark.parametrize("harm, word", [(flip, "changed"), (os.unlink, "lost")])
@pytest.mark.parametrize(
    "start, pattern",
    [
        ("s", "data/a.nc"),
        ("s", "results/datasets/d/*/data.zarr/fields/c/*/*/*/*/*"),
        ("s", "results/datasets/d/*/manifest.json"),
        ("s", "results/windows/w/*/climatology.npy"),
        ("s", "results/frozen/ingest-*/firnline/data/store/reader.py"),
        ("s", f"{RUN}/ledger/t01-g0002.json"),
        ("s", f"{RUN}/trials/t00/g0001-a1/weights"),
        ("s", f"{RUN}/evaluations/*/plot"),
        ("once", "events.csv"),
        ("once", "results/windows/p/*/variants/*/rows"),
        ("once", "results/sweeps/once/*/trials/*/*/model.h5"),
        ("scratch", "results/sweeps/scratch/*/trials/t01/g0002-work/notes"),
    ],
)
def test_exactly_the_harmed_file_is_named(moved, capsys, start, pattern, harm, word):
    harm(file := one(moved, pattern))
    code, text = command(
        moved, capsys, "verify", one(moved, f"results/sweeps/{start}/*/lineage.json")
    )
    assert code == 1 and findings(text) == {f"{word}: {file.relative_to(moved.path)}"}


@pytest.mark.parametrize(
    "pattern",
    [
        "results/datasets/d/*/data.zarr",
        "results/windows/p/*/variants/*/",
        "results/frozen/windows-*/firnline",
        f"{RUN}/trials/t00/g0001-a1",
        "results/sweeps/once/*/trials/*/*-work",
    ],
)
def test_an_added_file_is_named(moved, capsys, pattern):
    (file := one(moved, pattern) / "extra").touch()
    code, text = command(moved, capsys, "verify")
    assert code == 1 and findings(text) == {f"added: {file.relative_to(moved.path)}"}


@pytest.mark.parametrize(
    "path, value, field",
    [
        (("checkpoints", 0, "metrics", "loss"), 0.0, "checkpoints"),
        (("checkpoints", 3, "parent_id"), "t00-g0001", "checkpoints"),
        (("best", "checkpoint_id"), "t09-g0001", "winner"),
        (("best", "schedule", 0, "lr"), 5.0, "schedule"),
        (("best", "test", "test_loss"), 0.1, "test scores"),
        (("generations",), 9, "generations"),
    ],
)
def test_a_lineage_edited_in_both_copies_is_found_out(moved, capsys, path, value, field):
    run = one(moved, RUN)
    inner = lineage = json.loads((run / "lineage.json").read_text())
    for step in path[:-1]:
        inner = inner[step]
    inner[path[-1]] = value
    for name in ("lineage-g2.json", "committed.lineage-g2.json"):
        (run / name).write_text(json.dumps(lineage))
    code, text = command(moved, capsys, "verify", "s")
    assert code == 1 and f"the ledger contradicts its {field}" in text


@pytest.mark.parametrize(
    "patterns",
    [
        ["results/datasets"],
        ["results/frozen"],
        [f"{RUN}/trials/t00"],
        [f"{RUN}/plan.json"],
        [f"{RUN}/committed.*"],
        [f"{RUN}/committed.*", f"{RUN}/lineage-g2.json", f"{RUN}/lineage.json"],
    ],
)
def test_a_larger_loss_is_no_crash(moved, capsys, patterns):
    for path in [one(moved, pattern) for pattern in patterns]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    code, text = command(moved, capsys, "verify", "s")
    assert code == 1 and "lost: " in text


def test_an_edited_plan_and_a_truncated_record_are_named(moved, capsys):
    plan, record = one(moved, f"{RUN}/plan.json"), one(moved, "results/windows/p/*/committed.*")
    plan.write_text(plan.read_text().replace('"seed": 0', '"seed": 1'))
    record.write_text("{")
    found = findings(command(moved, capsys, "verify")[1])
    assert f"changed: {plan.relative_to(moved.path)}" in found
    assert f"unreadable: {record.relative_to(moved.path)}" in found


@pytest.mark.parametrize(
    "pattern, old, new",
    [
        (f"{RUN}/decisions/g0002.json", '"seed": ', '"seed": 1'),
        ("results/datasets/d/*/checksums.json", '": "', '": "0'),
        ("results/datasets/d/*/sources.json", "a.nc", "b.nc"),
    ],
)
def test_an_edit_to_a_file_without_a_checksum_of_its_own_is_named(moved, capsys, pattern, old, new):
    file = one(moved, pattern)
    file.write_text(file.read_text().replace(old, new))
    code, text = command(moved, capsys, "verify")
    assert code == 1 and findings(text) == {f"changed: {file.relative_to(moved.path)}"}


def test_a_source_that_is_a_result_moves_with_the_results(campaign, capsys):
    [run] = finish(campaign, sweeps={"s": SWEEP})
    start = (run / "trials/t00/g0001-a1/weights").relative_to(campaign.path)
    finish(campaign, sweeps={"tune": SWEEP | {"inputs": str(start)}})
    archive = campaign.results.rename(campaign.path / "archive")
    assert command(campaign, capsys, "verify", archive / "sweeps/tune")[0] == 0
    flip(archive / start.relative_to("results"))
    assert command(campaign, capsys, "verify", archive / "sweeps/tune")[0] == 1


def test_a_run_of_which_a_purge_left_only_folders_is_lost(moved, capsys):
    for path in one(moved, RUN).rglob("*"):
        if not path.is_dir():
            path.unlink()
    code, text = command(moved, capsys, "verify")
    assert code == 1 and "FAILED  sweeps/s/" in text


def test_only_what_a_result_was_made_from_is_checked(moved, capsys):
    flip(moved.path / "data/a.nc")
    assert command(moved, capsys, "verify", "once")[0] == 0
    assert command(moved, capsys, "verify", "results/windows/w")[0] == 1
    code, text = command(moved, capsys, "verify", "--no-sources")
    assert code == 0 and "Source files were not checked" in text


def test_results_that_moved_alone_are_checked_against_the_campaign(moved, capsys, tmp_path):
    archive = shutil.copytree(moved.results, tmp_path / "archive")  # Links become files.
    shutil.rmtree(moved.results)
    assert command(moved, capsys, "verify", archive)[0] == 0
    assert "If they have moved" in command(moved, capsys, "verify")[1]
    elsewhere = Campaign(tmp_path)
    assert command(elsewhere, capsys, "verify", archive, "--campaign", moved.path)[0] == 0
    flip(moved.path / "events.csv")
    assert findings(command(moved, capsys, "verify", archive)[1]) == {"changed: events.csv"}


@pytest.mark.parametrize("path", ["nothing", "data", "results/sweeps/s/missing"])
def test_a_path_without_results_does_not_pass(moved, capsys, path):
    code, text = command(moved, capsys, "verify", path)
    assert code == 1 and "There is no result" in text


def test_a_mistyped_file_in_a_run_does_not_pass(moved, capsys):
    assert command(moved, capsys, "verify", one(moved, RUN) / "lineage-g7.json")[0] == 1


def test_an_unfinished_run_is_checked_as_far_as_it_came(campaign, capsys):
    campaign.write(
        "late.py", "import chain\ndef f(t): return chain.train(t) if t.generation < 2 else 1"
    )
    [run] = finish(campaign, sweeps={"s": SWEEP | {"trainer": "late.py:f"}}, status=1)
    code, text = command(campaign, capsys, "verify")
    assert code == 0 and "(unfinished)" in text
    flip(run / "trials/t00/g0001-a1/weights")
    assert command(campaign, capsys, "verify")[0] == 1


def test_a_record_that_an_unfinished_run_has_lost_is_named(campaign, capsys):
    campaign.write(
        "late.py", "import chain\ndef f(t): return chain.train(t) if t.generation < 3 else 1"
    )
    sweep = SWEEP | {"trainer": "late.py:f", "generations": 3}
    [run] = finish(campaign, sweeps={"s": sweep}, status=1)
    (record := run / "ledger/t01-g0001.json").unlink()
    code, text = command(campaign, capsys, "verify")
    assert code == 1 and findings(text) == {f"lost: {record.relative_to(campaign.path)}"}
