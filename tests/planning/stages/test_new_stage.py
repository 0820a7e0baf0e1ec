"""A stage needs its declaration and its rule, and nothing else."""

import json
import shutil
from pathlib import Path

RULE = """

rule pair:
    input:
        variants=campaign.input("variants"),
        run=campaign.input("run"),
    output:
        campaign.file("pairs", "manifest.json"),
    params:
        code=campaign.frozen_code,
        folder=campaign.folder,
        job=campaign.job("pair"),
    shell:
        "{campaign.python:q} -B {params.code:q} {params.folder:q}"
        " --request {params.job.request.as_argument:q}"
"""
CONFIG = {
    "pairs": {"p": {"variants": "w", "run": "s"}},
    "windows": {"w": {"prepare": "build.py:build"}},
    "sweeps": {"s": {"trainer": "chain.py:train"}},
}


def test_it_runs_and_shows_in_status_verify_gc_and_the_report(campaign):
    campaign.write("workflow/firnline/data/pairs/__init__.py", "")
    shutil.copy(
        Path(__file__).with_name("toy_stage.py"),
        campaign.path / "workflow/firnline/data/pairs/stage.py",
    )
    with (campaign.path / "Snakefile").open("a") as snakefile:
        snakefile.write(RULE)
    campaign.write("build.py", "def build(settings, out): (out / 'a').touch()")
    campaign.configure(CONFIG)
    campaign.snakemake("--cores", "2")
    [pair], [windows], [run] = (campaign.folders(*CONFIG[section], section) for section in CONFIG)
    assert (pair / "pair.txt").read_text() == f"windows/w/{windows.name} sweeps/s/{run.name}"

    campaign.snakemake("--report", "report.html")
    assert "Pairs" in (campaign.path / "report.html").read_text()
    page = (pair / "figures/summary.html").read_text()
    assert all(name in page for name in ("pair.txt", windows.name, run.name))

    campaign.configure(CONFIG | {"sweeps": {"s": {"trainer": "chain.py:train", "seed": 1}}})
    keys = json.loads(campaign.firnline("status", "--json").stdout)["keys"]
    assert [(k["state"], k["differences"]) for k in keys if k["stage"] == "pairs"] == [
        ("not launched", []),
        ("finished", ["in sweeps/s, seed: 0 -> 1"]),
    ]

    (pair / "pair.txt").write_text("other")
    said = campaign.firnline("verify", "p", check=False).stdout
    assert f"changed: results/pairs/p/{pair.name}/pair.txt" in said
    assert f"ok      windows/w/{windows.name}" in said and f"ok      sweeps/s/{run.name}" in said

    campaign.configure(pairs={"p": {"pin": pair.name}})
    assert "reaches everything" in campaign.firnline("gc").stdout
    campaign.configure(pairs={})
    campaign.firnline("gc", "s", "--yes")
    assert not any(folder.exists() for folder in (pair, windows, run))
