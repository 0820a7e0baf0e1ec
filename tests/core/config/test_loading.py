import json
import textwrap

import jsonschema
import pytest
import yaml

from firnline.core.config.parsing import read_document
from firnline.core.config.values import megabytes, minutes, plain
from firnline.core.errors import FirnlineError
from firnline.planning.entries import load_config
from firnline.planning.schema import schema_text
from tests.campaigns import REPO

SWEEP = """
    sweeps:
      s:
        trainer: chain.py:train
        scheduler: pbt
        population: 4
        generations: 2
        metric: loss
        mode: min
"""


def sweep_with(*lines):
    return textwrap.dedent(SWEEP).lstrip() + "".join(f"    {line}\n" for line in lines)


def problems(campaign, text):
    campaign.configure(text)
    with pytest.raises(FirnlineError) as raised:
        campaign.plan()
    return str(raised.value).replace(f"{campaign.path}/", "")


def test_all_problems_come_at_once_with_file_line_key_and_fix(campaign):
    said = problems(
        campaign,
        """
        result: x
        datasets:
          d: {files: nothing/*.nc, variables: t}
        windows:
          w: {dataset: e, length: 2}
        sweeps:
          a:
            trainer: chain.py:train
            populaton: 4
            seed: 1
            seed: 2
            resources:
              mem: 8
              cpu: 2
          b:
            trainer: chain.py:trian
            grid: {params.lr: [1, 2]}
        """,
    ).splitlines()
    expected = [
        ("1: result:", "Did you mean 'results'?"),
        ("3: datasets.d.files:", "nothing/*.nc"),
        ("5: windows.w.dataset:", "Choose from: d"),
        ("7: sweeps.a.population:", "needs a `scheduler:`"),
        ("9: sweeps.a.populaton:", "Did you mean 'population'?"),
        ("11: sweeps.a.seed:", "already set on line 10"),
        ("13: sweeps.a.resources.mem:", "8GB"),
        ("14: sweeps.a.resources.cpu:", "Did you mean 'cpus'?"),
        ("16: sweeps.b.trainer:", "Did you mean 'train'?"),
    ]
    found = [line for line in said if line.startswith("  config/config.yaml:")]
    assert len(found) == len(expected)
    for line, (place, fix) in zip(found, expected, strict=True):
        assert line.startswith(f"  config/config.yaml:{place}") and fix in line
    assert not campaign.results.exists()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("params: {lr: {logunifrom: [1, 2]}}", "Did you mean 'loguniform'?"),
        ("params: {lr: {loguniform: [0, 1]}}", "bounds above 0"),
        ("params: {lr: {uniform: [2, 1]}}", "lower bound comes first"),
        ("params: {n: {int: [0.5, 2]}}", "whole numbers"),
        ("params: {n: {choice: []}}", "at least one"),
        ("params: {n: 1e999}", "too large"),
        ("start: [{lr: 3}]\n    params: {lr: {uniform: [0, 1]}}", "start[0].lr: 3 lies outside"),
        ("grid: {lr: [1, 2]}", "write params.lr"),
        ("grid: {generations: [1, 2]}", "outside the grid"),
        ("grid: {mode: [min, best]}", "sweeps.s.grid.mode: expected 'min' or 'max', not 'best'"),
        (f"grid: {{seed: {list(range(999))}, params.a: {list(range(999))}}}", "998,001 runs"),
        ("resources: {cpus: 2, per_trial: {cpus: 3}}", "can never fit"),
        ("resources: {gpus: 0, per_trial: {gpus: 0.5}}", "can never fit"),
        ("resources: {per_trial: {gpus: 1.5}}", "whole GPUs or a fraction"),
        ("resources: {cpus: true}", "not true"),
        ("resources: {walltime: soon}", "90m"),
        ("quantile: 0.9", "less than or equal to 0.5"),
        ("command: [python, x.py]", "exactly one of"),
        ("setup: module load x", "applies to a `command:` only"),
        ("variant: each", "without `windows:`"),
        ("inputs: $NOT_SET_ANYWHERE/x", "$NOT_SET_ANYWHERE is not set"),
        ("inputs: .", "holds the results folder"),
        ("code: chian.py", "Did you mean 'chain.py'?"),
        ("pin: abcdef012345", "no single stored key"),
    ],
)
def test_a_bad_setting_names_its_cause(campaign, line, said):
    assert said in problems(campaign, sweep_with(line))


@pytest.mark.parametrize(
    ("sweep", "said"),
    [
        ("{command: [echo, '{rl}'], params: {lr: 1}}", "{rl} is no placeholder"),
        ("{command: [echo, {lr}], params: {lr: 1}}", 'Quote it: "{lr}"'),
        ("{command: [echo, '{end_step}']}", "needs `steps_per_generation:`"),
        ("{command: a && b}", "does not go through a shell"),
        ("{command: python gone.py}", "gone.py does not exist"),
        ("{command: a, metrics_from: {x: '\\S+'}}", "one group"),
        ("{command: a, params: {x: {int: [1, 5]}}}", "needs a `scheduler:`"),
        ("{command: a, scheduler: pbt}", "sweeps.s.population: missing"),
        ("{trainer: forcast}", "Did you mean 'forecast'?"),
        ("{trainer: chain.py}", "as in train.py:train"),
        ("{trainer: chain.py:train, params: {augment: no}}", 'Write false, or "no" in quotes'),
        ("{trainer: chain.py:train, grid: {params.a.b: [on, Off]}}", "the text 'Off'"),
        ("{trainer: chain.py:train, params: {clip: {choice: [1, None]}}}", "Write null"),
        ("{command: a, metrics_from: {x: {flie: a.csv}}}", "Did you mean 'file'?"),
        ("{command: a, metrics_from: {x: {file: ../a.csv}}}", "inside the working folder"),
        ("[a]", "expected this entry's settings"),
    ],
)
def test_a_bad_sweep_names_its_cause(campaign, sweep, said):
    assert said in problems(campaign, f"sweeps:\n  s: {sweep}\n")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("sweeps:\n\ts: 1\n", "config.yaml:2: not valid YAML"),
        ("a: 1\nb:\xa0c\nd: 2", "config.yaml:2: not valid YAML: this line has a no-break space"),
        ("- a\n", "expected sections"),
        ("a: &a [*a]\n", "contain itself"),
        ("sweeps: {a/b: {command: x}}", "a name becomes a folder"),
        ("#" * (2 << 20), "limit of 1 MB"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)),
            "more than 200,000 values",
        ),
        (
            "a0: &a0 {x: 1}\n"
            + "".join(f"a{i + 1}: &a{i + 1} {{<<: [{f'*a{i},' * 9}]}}\n" for i in range(12)),
            "more than 10 MB",
        ),
        (f"a: &a {'x' * 50_000}\nb: [{'*a,' * 300}]", "more than 10 MB"),
        (
            f"sweeps: {{s: {{command: [echo, {'x' * 50_000}], grid: {{seed: {{range: 9999}}}}}}}}",
            "limit of 100 MB",
        ),
        ("windows: {w: {prepare: chain.py:link, detrend: no}}", "w.detrend: your code would get"),
    ],
    ids=range(11),
)
def test_a_bad_file_names_its_cause(campaign, text, said):
    assert said in problems(campaign, text)


def test_scalars_mean_what_people_mean(tmp_path):
    file = tmp_path / "c.yaml"
    file.write_text("[1e-3, 010, 12:30, no, 2001-01-01, '5', 1_000, .5, True, ~]")
    values = plain(read_document(file).data)
    assert values == [0.001, "010", "12:30", "no", "2001-01-01", "5", 1000, 0.5, True, None]


def test_no_is_left_alone_where_it_cannot_be_mistaken(campaign):
    params = "params: {a: 'no', norm: none, b: {uniform: [0, 1], mutate: no}}"
    campaign.configure(sweep_with(params, "reapply: no"))
    settings = campaign.plan().planned[0].plan.settings
    assert (settings["params"]["a"], settings["reapply"]) == ("no", False)


def test_a_config_in_another_encoding_is_refused_with_its_line(tmp_path):
    (file := tmp_path / "c.yaml").write_bytes("a: 1\nb: Zürich\n".encode("latin-1"))
    with pytest.raises(FirnlineError, match=r"c\.yaml:2: this is not UTF-8"):
        read_document(file)


def test_text_settings_keep_their_spelling(campaign):
    path = campaign.configure(
        """
        datasets:
          d: {files: x, variables: 2, members: [010, 1.10, 1e3]}
        sweeps:
          s: {command: [echo, 1e-3, 0.10, true], resources: {walltime: 12:30}}
        """
    )
    dataset, sweep = (entry.settings for [entry] in load_config(path).entries.values())
    assert (dataset.members, dataset.variables) == (["010", "1.10", "1e3"], ["2"])
    assert (sweep.command, sweep.resources.walltime) == (["echo", "1e-3", "0.10", "true"], 750)


def test_sizes_and_durations():
    assert {megabytes(size) for size in ("8 GB", "8G", "8gb", "8GiB", "8192M")} == {8192}
    assert {minutes(time) for time in ("90m", "1:30", "1.5h", "1h 30min", 90, "01:30:00")} == {90}
    assert (minutes("2h"), minutes("1d"), minutes("20s")) == (120, 1440, 1)


PLAIN = sweep_with("inputs: [data/x]", "params: {lr: {loguniform: [0.001, 0.1]}}")


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("pbt", "PBT").replace("min", "Min").encode(),
        PLAIN.replace("[data/x]", "./data/x").replace("0.001", "1e-3").encode(),
        PLAIN.replace("data/x", "~/data/x").encode(),
        PLAIN.replace("[data/x]", "${DATA}/x").encode(),
        PLAIN.replace("4", "'4'").replace("chain.py", "./chain.py").encode(),
        (PLAIN + "    seed: 0\n    evaluate:\n    quantile: 0.25\nwindows:\n").encode(),
        ("x-base: &base {mode: max, seed: 0}\n" + PLAIN + "    <<: *base\n").encode(),
        json.dumps(yaml.safe_load(PLAIN), sort_keys=True).encode(),
    ],
    ids=range(11),
)
def test_every_spelling_gives_the_same_key(campaign, monkeypatch, content):
    monkeypatch.setenv("HOME", str(campaign.path))
    monkeypatch.setenv("DATA", str(campaign.write("data/x", "1").parent))
    file = campaign.configure(PLAIN)
    [expected] = campaign.plan().planned
    file.write_bytes(content)
    assert campaign.plan().planned[0].plan.key == expected.plan.key


def test_the_schema_is_current_and_accepts_every_example():
    assert (REPO / "config/schema.json").read_text() == schema_text(), "run `make generated`"
    schema = json.loads(schema_text())
    for path in (REPO / "config").rglob("*.yaml"):
        jsonschema.validate(plain(read_document(path).data), schema)
    for fault in ({"populaton": 4}, {"population": 5000}, {"quantile": 0}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"sweeps": {"s": {"trainer": "t.py:train"} | fault}}, schema)


def test_a_typo_hides_no_other_fault_of_its_entry(campaign):
    said = problems(campaign, "sweeps: {s: {trainer: gone.py:f, scheduler: pbt, populaton: 4}}")
    assert all(f"s.{key}:" in said for key in ("populaton", "trainer", "generations", "metric"))
    assert "s.population:" not in said


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no datasets, windows or sweeps"),
        ("windows: {w: {prepare: chain.py:link, input: x}}", "Did you mean 'inputs'?"),
    ],
)
def test_a_likely_mistake_gets_a_warning(campaign, text, said):
    campaign.configure(text)
    [warning] = campaign.plan().warnings
    assert said in warning


def test_settings_for_prepare_pass_untouched(campaign):
    own = {"files": "abc", "cap": None, "transform": "a.py:b", "jobs": 3}
    campaign.configure(windows={"w": {"prepare": "chain.py:link"} | own})
    [made] = campaign.plan().planned
    assert made.stage.settings_of(made.plan).variants() == [own]
