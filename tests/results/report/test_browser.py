"""The report in Chromium, at a laptop's width and a phone's."""

import json
import os
import shutil
import zipfile
from dataclasses import replace
from itertools import permutations

import pytest
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from firnline.results.diff.comparison import compare
from firnline.results.diff.facts import Facts
from firnline.results.report.comparing import Comparisons
from firnline.results.status.survey import survey
from tests.campaigns import Campaign
from tests.debian import Unavailable
from tests.quick import DATASET, finish, write_member
from tests.results.report.browser import SCREENS, Reader, started

NAME = "ice & <b>snow"
AWKWARD = "</script><img src=x onerror=alert(1)><!-- {{7*7}} {w} #?%20&\"' é"
CODE = f"""
    def fit(trial):
        lr = trial.params["lr"]
        for step in range(1, 6):
            trial.log(step, error=lr + 1 / step)
        return {{"error": lr + trial.seed / 100}}

    def climb(trial):
        loss = float((trial.source.checkpoint_dir / "w").read_text()) if trial.source else 9
        for step in range(1, 5):
            loss *= 1 - trial.params["lr"]
            trial.log(step, batch_loss=loss)
        (trial.checkpoint_dir / "w").write_text(str(loss))
        return {{"loss": loss}}

    def odd(trial):
        trial.log(1, **{{{AWKWARD!r}: 2}})
        trial.log(2, **{{{AWKWARD!r}: 1}})
        if trial.params["x"] == "breaks":
            raise ValueError({AWKWARD!r})
        return {{{AWKWARD!r}: len(trial.params["x"])}}
"""
FIT = {"trainer": "own.py:fit", "metric": "error", "mode": "min"}
EDITED = {"trainer": "edited.py:fit", "metric": "size", "mode": "max"}
SWEEPS = {
    "nn": FIT | {"params": {"width": 8}, "grid": {"params.lr": [0.1, 0.15], "seed": [1, 10]}},
    "nn_close": FIT | {"grid": {"params.lr": [2.00001, 2.00002, 2.00003]}},
    "pbt": {
        "trainer": "own.py:climb",
        "scheduler": "pbt",
        "population": 4,
        "generations": 4,
        "metric": "loss",
        "mode": "min",
        "params": {"lr": {"uniform": [0.01, 0.2]}},
    },
    "odd": {
        "trainer": "own.py:odd",
        "metric": AWKWARD,
        "mode": "min",
        "grid": {"params.x": [AWKWARD, "plain", "breaks"]},
    },
    "edited": EDITED,
}


def git(campaign, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    return campaign.run("git", *identity, *words).stdout.strip()


def explored(path):
    """Its checkout has moved on since the launch, and one sweep also has an earlier run."""
    campaign = Campaign.create(path)
    write_member(campaign, "a")
    campaign.write("own.py", CODE)
    campaign.write("edited.py", "def fit(trial):\n    return {'size': 1}\n")
    finish(campaign, sweeps={"edited": EDITED})
    campaign.write("edited.py", "def fit(trial):\n    return {'size': 2}  # </pre><img src=x>\n")
    git(campaign, "init")
    git(campaign, "add", "own.py", "edited.py")
    git(campaign, "commit", "-m", "launched")
    finish(campaign, datasets={"d": DATASET | {"synthetic": True}}, sweeps=SWEEPS, status=1)
    git(campaign, "commit", "--allow-empty", "-m", "later")
    return campaign


@pytest.fixture(scope="module")
def driver():
    try:
        with started() as driver:
            yield driver
    except Unavailable as reason:
        if os.environ.get("FIRNLINE_REQUIRE_CHROMIUM"):
            raise
        pytest.skip(str(reason))


@pytest.fixture(scope="module")
def campaign(driver, tmp_path_factory):
    return explored(tmp_path_factory.mktemp("browser") / NAME)


@pytest.fixture(scope="module")
def sent(campaign, tmp_path_factory):
    campaign.snakemake("--report", "report.html")
    return (campaign.path / "report.html").rename(tmp_path_factory.mktemp("inbox") / "a file.html")


@pytest.fixture(params=SCREENS)
def reader(request, driver, sent):
    reader = Reader(driver, sent, request.param)
    driver.get(f"{sent.as_uri()}#/")
    reader.settle()
    yield reader
    assert reader.errors() == []


def open_run(reader, name):
    reader.search(name)
    reader.press(reader.one(".list a"))


def tiles(reader):
    return dict(zip(reader.texts(".tiles dt"), reader.texts(".tiles dd"), strict=True))


def test_the_first_page_has_the_name_the_commit_of_the_launch_and_the_cost(reader, campaign):
    assert reader.driver.title == f"{NAME} · Firnline report"
    assert git(campaign, "rev-parse", "HEAD~") in reader.text
    assert git(campaign, "rev-parse", "HEAD") not in reader.text
    assert reader.all("main img[alt=DAG]")
    status = survey(campaign.plan())
    assert tiles(reader) == status.cost.facts and "CPU hours" in tiles(reader)
    reader.click("Where it went")
    [pbt] = [key for key in status.keys if key.name == "pbt"]
    assert ["sweeps/pbt", *pbt.cost.facts.values()] in reader.rows("main")
    reader.click(pbt.key)
    assert pbt.cost.facts.items() <= tiles(reader).items()


def test_a_run_has_an_address_to_send_and_back_stays_in_the_report(reader, campaign):
    first = reader.text
    reader.click("Runs", "nav")
    last = reader.all(".list a")[-1]
    reader.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", last)
    position = reader.driver.execute_script("return scrollY")
    reader.press(last)
    address, title, text = reader.driver.current_url, reader.driver.title, reader.text
    assert address.endswith(f"#/sweeps/edited/{campaign.folders('edited')[0].name}")
    assert title.startswith("edited · ") and reader.driver.execute_script("return scrollY") == 0
    reader.back()
    assert reader.texts("h1") == ["Runs"]
    reader.until(lambda: reader.driver.execute_script("return scrollY") == position > 0)
    reader.one("#search").send_keys("lr=0.15")
    reader.until(lambda: len(reader.all(".list a")) == 2)
    reader.back()
    reader.back()
    assert reader.text == first
    reader.open(address)
    assert (reader.driver.title, reader.text) == (title, text)
    assert reader.search("file:///elsewhere/r.html#" + address.partition("#")[2]) == ["edited"]
    reader.open(address[:-3] + "%E")
    assert reader.texts("h1") == ["Not found"]


def test_every_name_in_the_menu_opens_its_page_and_nothing_is_cut_off(reader):
    headings = {}
    for name in reader.texts("nav > ul > li > a"):
        reader.click(name, "nav")
        headings[name] = reader.texts("h1")[0].split()[0]
        if name == "Workflow":
            reader.until(lambda: len(reader.all("main svg")) == 3)
        assert reader.cut_off() == [], name
    assert headings == {
        "Overview": "Campaign",
        **{name: name for name in ("Leaderboard", "Grids", "Runs", "Compare", "Cost")},
        "Datasets": "Dataset",
        "Campaign": "Campaign",
        "Workflow": "Workflow",
    }
    reader.click("Runs", "nav")
    reader.click("pbt", "nav" if reader.width > 800 else "main")
    assert reader.texts("h1")[0].startswith("Run pbt (") and reader.chart()
    assert reader.cut_off() == []
    tree = reader.one("img[alt='Family tree']")
    reader.press(tree)
    assert tree.size["width"] == tree.get_property("naturalWidth") and reader.cut_off() == []


def test_the_search_finds_whole_words_only(reader, campaign):
    key = campaign.folders("pbt")[0].name
    expected = {
        "nn/lr=0.1,seed=1": ["nn/lr=0.1,seed=1"],
        "SEED = 1 params.lr=1.5e-1": ["nn/lr=0.15,seed=1"],
        "nn seed=10 width=8": ["nn/lr=0.1,seed=10", "nn/lr=0.15,seed=10"],
        "nn lr=2.00001": [],
        "nn_cl 2.00001": ["nn_close/lr=2.00001"],
        "lr=2.0000": [],
        "failed": ["odd/x=breaks"],
        "re:^nn_.*3 ": ["nn_close/lr=2.00003"],
        "re:(": [],
        "summary": [],
        "bt": [],
        key[3:9]: [],
        key[:5]: ["pbt"],
    }
    assert {words: reader.search(words) for words in expected} == expected
    reader.one("#search").send_keys(Keys.ENTER)
    reader.until(lambda: reader.texts("h1") == [f"Run pbt ({key})"])


def test_a_run_leads_with_its_own_score(reader):
    open_run(reader, "nn/lr=0.1,seed=10")
    assert next(iter(tiles(reader).items())) == ("its error", "0.2")
    assert reader.text.index("its error") < reader.text.index("0.155 ± 0.064 on 2 seeds")


def test_rows_of_different_rank_show_different_scores(reader):
    scores = ["2.00001", "2.00002", "2.00003"]
    for page in ("Overview", "Leaderboard"):
        reader.click(page, "nav")
        rows = [row for row in reader.rows("main") if row[1].startswith("nn_close")]
        assert [row[2].strip() for row in rows] == scores
    reader.click("nn_close/lr=2.00002")
    assert tiles(reader)["its error"] == "2.00002"


def test_each_trials_score_is_drawn_over_time_and_so_is_what_it_logged(reader, campaign):
    [lineage] = campaign.lineages("pbt")
    open_run(reader, "pbt")
    drawn = {(point["name"], point["x"]): point["y"] for point in reader.chart()}
    scores = {
        (c["trial_id"], c["generation"]): c["metrics"]["loss"] for c in lineage["checkpoints"]
    }
    assert drawn == pytest.approx(scores, rel=1e-5)
    show, against, *_ = reader.all("main select")
    Select(against).select_by_visible_text("time")
    reader.until(lambda: "since the first call began" in reader.one(".chart").text)
    Select(show).select_by_visible_text("batch_loss by step")
    reader.until(lambda: len(reader.chart()) == 4 * len(scores))
    ends = {(p["name"], p["x"] / 4): p["y"] for p in reader.chart() if p["x"] % 4 == 0}
    assert ends == drawn and reader.cut_off() == []
    open_run(reader, "failed")
    assert [point["y"] for point in reader.chart()] == [2, 1]


def test_two_runs_are_set_side_by_side(reader):
    for words in ("lr=0.1 seed=1", "lr=0.15 seed=1"):
        reader.search(words)
        reader.press(reader.one(".list input"))
    reader.press(reader.one(".stays button"))
    reader.open(reader.driver.current_url)
    assert {point["name"] for point in reader.chart()} == {"A", "B"}
    rows = reader.rows("main")
    assert ["", "A: nn/lr=0.1,seed=1", "B: nn/lr=0.15,seed=1"] in rows
    assert ["own score", "error 0.11", "error 0.16"] in rows and [
        "params.lr",
        "0.1",
        "0.15",
    ] in rows
    assert "params.width" not in reader.text and reader.cut_off() == []

    open_run(reader, "edited earlier")
    reader.click("Compare with")
    second = Select(reader.all("main select")[1])
    second.select_by_index([option.text[:6] for option in second.options].index("edited"))
    reader.settle()
    assert reader.texts(".removed")[-1] == "-    return {'size': 1}\n"
    assert reader.texts(".added")[-1] == "+    return {'size': 2}  # </pre><img src=x>\n"
    assert reader.cut_off() == []


ROWS_THAT_DIFFER = """index.facts.push(...arguments[0]);
    const start = index.facts.length - arguments[0].length;
    const moved = (parts) => Object.entries(parts).map(([part, at]) => [part, start + at]);
    const pair = arguments[1].map((parts) => ({ facts: Object.fromEntries(moved(parts)) }));
    return Object.fromEntries(comparedFacts(pair).map(([section, a, b]) => [
        section, a ? namesIn(a, b).filter((name) => a.get(name) !== b.get(name)).sort() : []]))"""


def test_the_rows_are_those_of_firnline_diff(driver, sent, tmp_path):
    (tmp_path / "derive.py").touch()
    file, stamp = "windows: file a.nc", (9, 1)
    plain = Facts(settings={"seed": 1}, scores={"loss": None}, packages={"firnline": "old"})
    read = Facts(
        settings={"seed": "1"},
        scores={"loss": 1.0},
        packages={"python": "3.11", "firnline": "new"},
        code={"windows: derive.py": tmp_path / "derive.py"},
        inputs={"windows": "windows/w/1"},
        data={"windows.length": 2, file: "9 bytes, SHA-256 1"},
        stamps={file: stamp},
        observed={"variable SCALE": "hash 1", "variable OTHER": "not set"},
    )
    unread = replace(
        read,
        packages={"python": "3.12", "firnline": "new"},
        inputs={"windows": "windows/w/2"},
        data={"windows.length": 3, file: "9 bytes, not read yet"},
        unhashed={file: stamp},
        observed={"variable SCALE": "hash 2"},
    )
    touched = replace(unread, stamps={file: (9, 10**9)}, unhashed={file: (9, 10**9)})
    Reader(driver, sent, "laptop").open()
    for pair in permutations([plain, read, unread, touched], 2):
        comparisons, expected = Comparisons(), compare(*pair)
        parts = [comparisons.add(facts) for facts in pair]
        found = driver.execute_script(ROWS_THAT_DIFFER, comparisons.facts, parts)
        assert found == {
            section.capitalize(): [row.name for row in rows]
            for section, rows in vars(expected).items()
        }


def test_users_text_stays_text(reader):
    name = f"odd/x={AWKWARD}"
    assert AWKWARD in reader.text and reader.search(name) == [name]
    reader.open(reader.driver.current_url)
    assert reader.one("#search").get_property("value") == name
    reader.press(reader.one(".list a"))
    assert reader.driver.title == f"{name} · {NAME} · Firnline report"
    assert len(reader.chart()) == 2 and f"its {AWKWARD}" in tiles(reader)
    reader.click("Compare with")
    Select(reader.all("main select")[1]).select_by_index(1)
    reader.settle()
    assert name in reader.text and not reader.all("img, b") and reader.cut_off() == []
    reader.open(f"{reader.file.as_uri()}#/<img src=x>")
    assert "no page <img src=x>" in reader.text


OWN_RULE = """
report: "first.rst"

rule mine:
    output:
        report("mine.svg", caption="caption.rst", category="Mine"),
        report("site.html", category="Mine"),
"""


def test_a_zip_with_the_users_own_text_files_and_style_works_too(driver, campaign, tmp_path):
    snakefile = campaign.write("Own.smk", (campaign.path / "Snakefile").read_text() + OWN_RULE)
    campaign.write("first.rst", "Read *this* first, then Mine_.")
    campaign.write("caption.rst", "Drawn by *me*.")
    campaign.write("mine.svg", '<svg xmlns="http://www.w3.org/2000/svg" width="900" height="9"/>')
    campaign.write("site.html", "<p>A site</p>")
    campaign.write("own.css", "h1 { letter-spacing: 7px }")
    campaign.write("about.yaml", json.dumps({"Team": "Glaciers", "Year": 2030}))
    options = ["--report-stylesheet", "own.css", "--report-metadata", "about.yaml"]
    campaign.snakemake("all", "mine", "-s", snakefile, "--report", "r.zip", *options)
    with zipfile.ZipFile(shutil.move(campaign.path / "r.zip", tmp_path)) as archive:
        archive.extractall(tmp_path)
    reader = Reader(driver, tmp_path / "r/report.html", "phone")
    reader.open()
    assert reader.text.startswith("Read this first") and "What won" in reader.text
    assert "Glaciers" in reader.text and "2030" in reader.texts("td")
    assert reader.one("h1").value_of_css_property("letter-spacing") == "7px"
    reader.click("Mine")
    reader.until(lambda: "Drawn by me." in reader.text)
    reader.until(lambda: reader.one("main img").get_property("naturalWidth") == 900)
    assert reader.all("iframe") and reader.cut_off() == []
    open_run(reader, "pbt")
    assert reader.chart()
    reader.until(lambda: reader.one("main img").get_property("naturalWidth"))
    assert reader.errors() == []
