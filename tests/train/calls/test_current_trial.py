import json

import pytest

import firnline
from tests import chain, quick

ASKING = """
    import json, chain, firnline

    def train(given=None):
        trial = firnline.current_trial()
        assert given is None or given is trial
        source = trial.source and [trial.source.checkpoint_id, trial.source.trial_dir.name]
        seen = [source, trial.seed, trial.device, trial.data.length, trial.data_dir]
        (trial.checkpoint_dir / "seen").write_text(json.dumps(seen))
        try:
            trial.data.test
        except firnline.FirnlineError:
            return chain.train(trial)

    if __name__ == "__main__":
        print("loss", train()["loss"])
"""
PROGRAM = {"trainer": None, "command": "python asking.py", "metrics_from": {"loss": r"loss (\S+)"}}


@pytest.mark.parametrize("kind", [{"trainer": "asking.py:train"}, PROGRAM])
def test_a_function_and_a_program_find_their_trial(campaign, kind):
    campaign.write("asking.py", ASKING)
    for member in "abc":
        quick.write_member(campaign, member)
    sweep = quick.SWEEP | kind | {"windows": "w"}
    folder = quick.finish(campaign, quick.CONFIG | {"sweeps": {"s": sweep}})[-1]
    [lineage] = campaign.lineages("s")
    assert chain.rebuilt(lineage) == chain.stored(lineage, folder)
    for c in lineage["checkpoints"]:
        source = c["parent_id"] and [c["parent_id"], c["parent_id"][:3]]
        seen = json.loads((folder / c["path"] / "seen").read_text())
        assert seen == [source, c["seed"], "cpu", c["variant"]["length"], None]
    with pytest.raises(firnline.FirnlineError, match="not in a call"):
        firnline.current_trial()
