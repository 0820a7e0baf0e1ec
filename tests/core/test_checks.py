import json

import pytest

from firnline.core.checks import registry
from firnline.core.checks.acceptance import Checks
from firnline.core.checks.check import Refusal
from firnline.core.checks.windows import DEPENDENT_MEMBERS
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder
from firnline.data.windows import job as windows_job
from tests import quick
from tests.campaigns import REPO

NAME = DEPENDENT_MEMBERS.name


def test_the_docs_list_every_check():
    assert (REPO / "docs/checks.md").read_text() == registry.docs_page(), "run `make generated`"
    assert len(registry.CHECKS) == sum(map(len, registry.TOPICS.values()))


def test_work_that_was_accepted_goes_on_only_under_the_same_accept(tmp_path):
    old, new = (KeyFolder(tmp_path / "windows/w" / key) for key in "ab")
    Checks(old, [NAME]).refuse(DEPENDENT_MEMBERS, "They are alike.")
    with pytest.raises(Refusal, match=rf"^They are alike\. .*`accept: \[{NAME}\]`$"):
        Checks(new, []).refuse_as(old)
    assert new.accepted() == []
    Checks(new, [NAME]).refuse_as(old)
    assert new.accepted() == [NAME]


def test_an_unknown_name_is_refused_with_the_nearest(campaign):
    campaign.configure(sweeps={"s": quick.SWEEP | {"accept": ["dependant-members"]}})
    with pytest.raises(FirnlineError, match=f"Did you mean '{NAME}'"):
        campaign.plan()


def test_accept_moves_no_key_and_shows_in_all_that_follows(campaign, capsys, monkeypatch):
    def refusing(job, run=windows_job.run):
        job.checks.refuse(DEPENDENT_MEMBERS, "They are alike.")
        return run(job)

    monkeypatch.setattr(windows_job, "run", refusing)
    quick.write_member(campaign, "r1")
    _, stopped = quick.finish(campaign, quick.CONFIG | {"sweeps": {}}, status=1)
    assert not (stopped / "manifest.json").exists()

    accepting = {"windows": {"w": quick.WINDOWS | {"accept": NAME}}}
    dataset, windows, run = quick.finish(campaign, quick.CONFIG | accepting)
    assert windows == stopped
    manifests = [dataset / "manifest.json", windows / "manifest.json", run / "lineage.json"]
    assert [json.loads(file.read_text())["accepted"] for file in manifests] == [[], [NAME], [NAME]]
    [row] = json.loads(quick.command(campaign, capsys, "results", "--json")[1])
    assert row["accepted"] == [NAME]
    assert f"Accepted: {NAME}" in quick.command(campaign, capsys, "results")[1]
    assert quick.command(campaign, capsys, "export", "s", "crate")[0] == 0
    assert NAME in (campaign.path / "crate/README.txt").read_text()
