"""The example of docs/paper.md, from files to scores.csv, on the LSF stand-in."""

import shutil

import pandas as pd

from tests.campaigns import REPO
from tests.compute.lsf.launches import LSF


def test_from_files_to_scores(lsf, campaign):
    shutil.copytree(REPO / "config/examples", campaign.path / "config/examples")
    # Two folds take the same paths as five, in half the time.
    example = (REPO / "config/examples/paper.yaml").read_text()
    campaign.configure(
        example.replace("folds: 5", "folds: 2").replace("ensemble: 5", "ensemble: 2")
    )
    campaign.snakemake(*LSF)

    [search], refits = campaign.lineages("search"), campaign.lineages("final")
    schedule = search["best"]["schedule"]
    assert sorted(refit["label"]["fold"] for refit in refits) == [0, 1]
    for refit in refits:
        assert [each["params"] for each in refit["checkpoints"]][: len(schedule)] == schedule
    # The case `full` is the same training as the refit.
    assert sum("taken_over" in run for run in refits + campaign.lineages("ablation")) == 2
    table = campaign.firnline("results", "ablation", "--format", "markdown").stdout
    assert "no_rain" in table.replace("\\", "") and "±" in table

    [folder] = campaign.folders("held_out", "predictions")
    scores = pd.read_csv(folder / "scores.csv")
    overall = scores[scores.lead.isna() & scores.station.isna() & (scores.score == "rmse")]
    rmse = overall.set_index("forecast").value
    assert set(rmse.index) == {"model", "persistence", "climatology"}
    assert rmse["model"] < rmse["climatology"] and set(scores.lead.dropna()) == {1, 2, 3}
    campaign.firnline("verify")
