import re
import tarfile

import pytest

from firnline.planning.campaign import plan_campaign
from tests.campaigns import REPO, Campaign
from tests.quick import command, contents

MANUAL = (REPO / "docs/commands.md").read_text()
DOCUMENTED = "\n".join(["", *re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)])


@pytest.fixture
def here(tmp_path):
    return Campaign(tmp_path)


def test_the_demo_and_every_example_can_be_planned(here, capsys):
    assert command(here, capsys, "init", "new/one")[0] == 0
    folder = here.path / "new/one"
    configs = list(folder.glob("config/**/*.yaml"))
    for name in ("river", "ensemble", "reanalysis"):  # Two examples ask for the user's own files.
        here.write(f"new/one/data/{name}/a.nc", "not read by planning")
    assert len(configs) > 3 and all(plan_campaign(file, folder).planned for file in configs)
    assert (folder / "lsf/site.yaml").samefile(folder / "profiles/lsf/site.yaml")


def test_no_file_is_ever_overwritten(here, capsys):
    mine = here.write("config/config.yaml", "results: mine")
    (here.path / ".gitignore").symlink_to("not-there")
    code, text = command(here, capsys, "init", ".")
    assert code == 0 and "Kept your config/config.yaml" in text
    assert mine.read_text() == "results: mine" and not (here.path / "not-there").exists()
    before = contents(here.path)
    assert command(here, capsys, "init", ".")[0] == 0 and contents(here.path) == before


def test_a_foreign_snakefile_is_kept_and_explained(here, capsys):
    here.write("Snakefile", "rule mine: pass")
    code, text = command(here, capsys, "init", ".")
    assert code == 1 and "include(SNAKEFILE" in text
    assert (here.path / "Snakefile").read_text() == "rule mine: pass"


def test_a_file_in_place_of_the_folder_is_refused(here, capsys):
    here.write("taken", "text")
    code, text = command(here, capsys, "init", "taken")
    assert code == 1 and "Name a new folder" in text


def test_own_rules_are_built_by_name_or_by_default(here, capsys):
    command(here, capsys, "init", ".")
    snakefile, made = here.path / "Snakefile", here.path / "winners.txt"
    head, example = snakefile.read_text().split("#\n", 1)
    snakefile.write_text(head + re.sub(r"(?m)^# ", "", example))
    here.write("one.py", "def train(trial): return {'loss': 1}")
    here.configure(sweeps={"search": {"trainer": "one.py:train"}})

    here.snakemake("--cores", "1")
    assert here.lineages("search") and not made.exists()
    here.snakemake("--cores", "1", "winners")
    assert "t00-g0001" in made.read_text()

    snakefile.write_text(snakefile.read_text() + DOCUMENTED)
    text = here.snakemake("--cores", "1", "--report", "r.html", "--report-after-run").stdout
    with tarfile.open(here.path / "lineages.tar") as archive:
        assert [name.rpartition("/")[2] for name in archive.getnames()] == ["lineage-g1.json"]
    assert "leaderboard.csv" in text

    snakefile.write_text(snakefile.read_text().replace('"search"', '"serch"'))
    refused = here.snakemake("-n", check=False)
    assert refused.returncode and "Did you mean 'sweeps/search'?" in refused.stdout


def test_an_empty_campaign_has_no_demo_and_its_comment_is_a_sweep(here, capsys):
    assert command(here, capsys, "init", "--empty", ".")[0] == 0
    config = here.path / "config/config.yaml"
    assert sorted(file.name for file in config.parent.iterdir()) == ["config.yaml", "schema.json"]
    assert (here.path / "lsf/site.yaml").exists() and not here.plan().planned
    here.write("fit.py", "print(1)")
    config.write_text(re.sub(r"(?m)^  # (?=.*:)", "  ", config.read_text()))
    assert [task.plan.name for task in here.plan().planned] == ["first", "first"]

    before = contents(here.path)
    code, text = command(here, capsys, "init", "--empty", ".")
    assert code == 0 and "Kept your config/config.yaml" in text and contents(here.path) == before
