import json

import pytest

from firnline.core.errors import FirnlineError
from tests import quick

PREP = """
    import os, pathlib

    def build(settings, out_dir):
        with open(os.environ["CALLS"], "a") as calls:
            print(settings["length"], file=calls)
        (out_dir / "cut").write_text(pathlib.Path("events.txt").read_text()[: settings["length"]])
        assert str(settings["length"]) != os.environ.get("FAIL") and settings["layers"] == [8, 8]

    def train(trial):
        cut = (trial.data_dir / "cut").read_text()
        return {"size": len(cut), "length": trial.variant["length"]}
"""


def test_each_variant_is_built_once_even_across_a_failure(campaign):
    campaign.write("prep.py", PREP)
    campaign.write("events.txt", "abcdef")
    prepared = {
        "prepare": "prep.py:build",
        "inputs": "events.txt",
        "length": [2, 4],
        "layers": [[8, 8]],
    }
    command = ["sh", "-c", 'echo size $(wc -c < "$0/cut") length $1', "{data_dir}", "{length}"]
    patterns = {name: name + r" (\d+)" for name in ("size", "length")}
    campaign.configure(
        windows={"w": prepared},
        sweeps={
            "function": {"windows": "w", "trainer": "prep.py:train"},
            "command": {"windows": "w", "command": command, "metrics_from": patterns},
        },
    )
    calls = campaign.write("calls", "")
    campaign.env["CALLS"] = str(calls)
    command = campaign.launch().planned[0].batch_job().command
    failed = campaign.run(*command, env={"FAIL": "4"}, check=False)
    assert failed.returncode == 1 and "AssertionError" in failed.stdout
    campaign.run_here()
    assert calls.read_text().split() == ["2", "4", "4"]
    for name in ("function", "command"):
        metrics = [lineage["checkpoints"][0]["metrics"] for lineage in campaign.lineages(name)]
        assert sorted(metrics, key=json.dumps) == [{"size": n, "length": n} for n in (2, 4)]


def test_a_file_under_a_misspelt_inputs_gives_no_stale_result(campaign):
    """`input` may be a setting of the user's, so it is only warned of."""
    events = campaign.write("events.txt", "abc")
    campaign.write("prep.py", "def build(s, out): (out / 'x').write_text(open(s['input']).read())")
    prepared = {"prepare": "prep.py:build", "input": str(events)}
    quick.finish(campaign, windows={"w": prepared})
    assert "Did you mean 'inputs'" in campaign.plan().warnings[0]
    events.write_text("abcd")
    with pytest.raises(FirnlineError, match="changed-file"):
        campaign.launch()
