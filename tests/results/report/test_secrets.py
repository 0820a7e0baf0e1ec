"""A report is sent around, so it must not hold the passwords that lie beside the code."""

import json

from firnline.results.report.attach import Report
from tests.quick import finish
from tests.results.report.pages import assemble

CODE = """
    import os

    LOGIN = "CANARY beside a change"
    RATE = {n}
    api_key = "CANARY{n}"

    def fit(trial):
        return {{"loss": len(os.environ["UNLISTED"])}}
"""
FIT = {"trainer": "own.py:fit", "metric": "loss", "mode": "min"}


def test_code_and_variables_give_nothing_away(campaign, monkeypatch):
    sweeps = {
        "s": FIT | {"code": ["extras"], "environment": ["HF_TOKEN", "DATABASE", "SCALE"]},
        "other": FIT | {"trainer": "other.py:fit"},
    }
    campaign.write("other.py", "def fit(trial):  # CANARY\n    return {'loss': 1}\n")
    for n in (1, 2):
        campaign.write("own.py", CODE.format(n=n))
        for name in (".env", "site.yaml", "secrets.py"):
            campaign.write(f"extras/{name}", f"LOGIN='CANARY{n}'\n")
        for name in ("HF_TOKEN", "UNLISTED"):
            monkeypatch.setenv(name, f"CANARY{n}")
        monkeypatch.setenv("DATABASE", f"postgres://me:CANARY{n}@host/runs")
        monkeypatch.setenv("SCALE", f"{n}000")
        finish(campaign, sweeps=sweeps)
    made = assemble(campaign)
    index = Report(campaign.path, made).index(is_zip=False)
    pages = [path.read_text("latin-1") for section in made.sections for _, path in section.files]
    assert not any("CANARY" in text for text in [made.introduction, json.dumps(index), *pages])
    assert any({"-RATE = 1", "+RATE = 2"} <= set(lines) for lines in index["diffs"].values())
    rows = {row for part in index["facts"] for row in part}
    assert len({value for name, value in rows if name == "environment.HF_TOKEN"}) == 2
    assert ("environment.SCALE", '"2000"') in rows
    assert "extras/.env" in dict(rows)
