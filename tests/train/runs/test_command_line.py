"""What a program gets on its command line, judged by real parsers and real shells."""

import argparse
import subprocess

import click
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from firnline.core.errors import FirnlineError
from firnline.train.settings.commands import filled
from firnline.train.settings.inline_code import code_places
from tests.campaigns import Campaign
from tests.train.calls.programs import PBT

HARMFUL = "$(touch ran)"


@pytest.fixture
def campaign(tmp_path):
    return Campaign(tmp_path)


def refusal(campaign, command, **sweep):
    """Empty if the launch goes ahead."""
    campaign.configure(sweeps={"s": {"command": command, **sweep}})
    try:
        campaign.plan()
    except FirnlineError as error:
        return str(error)
    return ""


def by_argparse(words, **option):
    parser = argparse.ArgumentParser()
    parser.add_argument("--x", **option)
    return parser.parse_args(words).x


def by_click(words, **option):
    command = click.command()(click.option("--x", **option)(lambda x: x))
    return command.main(words, standalone_mode=False)


@pytest.mark.parametrize(
    ("value", "form", "parse", "option"),
    [
        (False, ["{x?--x}"], by_argparse, {"action": "store_true"}),
        (False, ["{x?--x=1:--x=}"], by_argparse, {"type": bool, "default": True}),
        (False, ["{x?--x=true:--x=false}"], by_click, {"type": bool, "default": True}),
        (None, ["--x={x...}"], by_argparse, {"type": float}),
        (None, ["--x={x...}"], by_click, {}),
        (["a b", "c"], ["--x", "{x...}"], by_argparse, {"nargs": "+"}),
        ([1, 0], ["--x={x...}"], by_click, {"multiple": True, "type": int}),
    ],
)
@pytest.mark.parametrize("plain", [["--x", "{x}"], ["--x={x}"]])
def test_the_form_that_a_refusal_shows_delivers_the_value(
    campaign, plain, value, form, parse, option
):
    said = refusal(campaign, ["fit", *plain], params={"x": value})
    assert f'"{form[-1]}"' in said and said.endswith("`accept: [value-as-text]`")
    assert refusal(campaign, ["fit", *form], params={"x": value}) == ""
    parsed = parse(filled(form, {"x": value}), **option)
    assert (list(parsed) if isinstance(parsed, tuple) else parsed) == value


@pytest.mark.parametrize("value", [False, None, [64, 32], ["a b", "Zürich"], [[1], [None, True]]])
def test_hydra_gets_each_value_as_it_is(campaign, value):
    assert refusal(campaign, "fit model.x={x}", params={"x": value}) == ""
    [word] = filled(["model.x={x}"], {"x": value})
    assert OverridesParser.create().parse_override(word).value() == value


@pytest.mark.parametrize(
    ("command", "sweep", "said"),
    [
        ("fit {x}", {"grid": {"params.x": [True, False]}}, "value-as-text"),
        ("env X={x} fit", {"params": {"x": False}}, "value-as-text"),
        ("sh -c 'fit --x {x}; ls'", {"params": {"x": False}}, "value-as-text"),
        ("fit --x {x...}", {"params": {"x": None}}, "value-as-text"),
        ("fit --x {a.x}", {"params": {"a": {"x": [1]}}}, "value-as-text"),
        ("ls $HOME/x", {}, "no shell expands $HOME/x"),
        ("sh -c 'fit {x...}'", {"params": {"x": [1]}}, "would repeat this whole script"),
        ("bash -c 'echo {x}'", {"params": {"x": HARMFUL}}, "value-as-code"),
        ("bash -c 'echo {x}'", {"params": {"x": "a b"}}, "value-as-code"),
        ("bash -c 'echo \"{x}\"'", {"grid": {"params.x": ["a", HARMFUL]}}, "value-as-code"),
        ("bash -c 'echo {x}'", {"params": {"x": {"a": [HARMFUL]}}}, "value-as-code"),
        ("bash -c", {"resume_args": ["echo {x}"], "params": {"x": HARMFUL}}, "value-as-code"),
        ("fit", {"grid": {"params.lr": [1, 2]}}, "Put {lr} in it"),
        ("fit {a.b}", {"params": {"a": {"b": 1, "c": 2}}}, "Put {a.c} in it"),
        ("fit", PBT, "so it cannot resume"),
        ("env CUDA_VISIBLE_DEVICES=0 fit", {"resources": {"gpus": 1}}, "fixed-gpu"),
    ],
)
def test_what_would_not_arrive_is_refused(campaign, command, sweep, said):
    assert said in refusal(campaign, command, **sweep)


@pytest.mark.parametrize(
    ("command", "sweep"),
    [
        ("fit --x {x}", {"params": {"x": True}}),
        ("fit --x {x}", {"params": {"x": 0}}),
        ("fit --x {x}", {"params": {"x": False}, "accept": "value-as-text"}),
        ("fit --out run-{x}.txt", {"params": {"x": False}}),
        ("sh -c '[ {x} = true ]'", {"params": {"x": False}}),
        ("sh -c '$HOME/bin/fit {x} > {checkpoint_dir}/w'", {"params": {"x": "data/a-1.csv"}}),
        ("sh -c 'fit \"{x}\"'", {"params": {"x": "a b"}}),
        ("python -c 'print({x})'", {"params": {"x": [1, 2]}}),
        ("fit --title 'run {x}' -c {x}", {"params": {"x": HARMFUL}}),
        ("fit {a.width}", {"params": {"a": {"name": "small", "width": 8}}}),
        ("fit", PBT | {"generations": 1}),
        ("env CUDA_VISIBLE_DEVICES=0 fit", {}),
    ],
)
def test_a_correct_command_is_not_refused(campaign, command, sweep):
    assert refusal(campaign, command, **sweep) == ""


@pytest.mark.parametrize(
    "command",
    [
        "sh -c CODE name x",
        "/bin/bash -euo pipefail -c CODE",
        "bash -l -c -e CODE",
        "srun -c 4 env A=1 bash -lc CODE",
        "apptainer exec image.sif python3.11 -W ignore -uc CODE x",
        "Rscript -e CODE -e CODE",
        "perl -ne CODE file",
        "julia --threads 4 --eval CODE",
        "flock lock -c CODE",
        "env -S CODE",
        "ssh CODE CODE",
        "timeout 9 ssh CODE CODE",
        "uv run ssh CODE CODE",
        "eval CODE CODE",
        "python launch.py sh -c CODE",
        "env python fit.py -c x eval x",
        "python -m fit -c x",
        "bash batch_submit -c x",
        "./model eval x",
    ],
)
def test_code_is_found_behind_wrappers_and_nowhere_else(command):
    words = command.split()
    assert code_places(words) == {place for place, word in enumerate(words) if word == "CODE"}


def test_a_script_that_evaluates_its_arguments_makes_code_of_them():
    assert code_places(["sh", "-c", 'eval "echo $1"', "sh", "{x}"]) == {2, 3, 4}
    assert code_places(["sh", "-c", 'eval "$(conda hook)"; fit "$1"', "sh", "{x}"]) == {2}


def test_the_safe_form_keeps_a_value_text(campaign, tmp_path):
    safe = ["bash", "-c", 'echo "$1"', "bash", "{x}"]
    assert '[bash, -c, \'echo "$1"\', bash, "{x}"]' in refusal(
        campaign, "bash -c 'echo {x}'", params={"x": HARMFUL}
    )
    assert refusal(campaign, safe, params={"x": HARMFUL}) == ""
    printed = subprocess.check_output(filled(safe, {"x": HARMFUL}), cwd=tmp_path, text=True)
    assert printed == f"{HARMFUL}\n" and not (tmp_path / "ran").exists()


def test_a_job_array_is_refused(campaign):
    campaign.write("job.sh", '#BSUB -J "fit[1-9]"\nfit $LSB_JOBINDEX\n')
    assert "`-J fit[1-9]`" in refusal(campaign, "bash job.sh")
