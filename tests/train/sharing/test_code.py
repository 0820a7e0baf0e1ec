"""Which edits of a trainer's files can change its training."""

import ast

import pytest

from firnline.train.sharing.code import training_code
from firnline.train.sharing.data_use import POINTERS, uses_of

TRAIN = "def train(trial):\n    return {}\n"
TEST = "def test(t): EDIT\n"
SWEEP = {"trainer": "train.py:train", "evaluate": "train.py:test"}
APART = {"evaluate": "score.py:test"}
SCORE = {"score.py": "def test(t): pass\ndef f(): EDIT"}
NESTED, NESTED_TEST = {"score/score.py": TEST}, "score/score.py:test"
LATER = ["train.py:test", "score.py:test", NESTED_TEST]


@pytest.mark.parametrize(
    ("source", "files", "settings", "matters"),
    [
        (TEST, {}, {}, False),
        ("@torch.no_grad()\n" + TEST, {}, {}, False),
        (TEST + "def f(net): net.test(), open('train.log'), ['train', 'test']", {}, {}, False),
        ("def test(t): import plots", {"plots.py": "EDIT"}, {}, False),
        (TEST + "import n", {"n.py": "from train import train\ndef test(): pass"}, {}, False),
        (TEST, {"c.yaml": "train: 1\ntest: 2"}, {"code": "c.yaml"}, False),
        ("", SCORE, APART, False),
        ("", SCORE, {"evaluate": "python score.py"}, False),
        ("def test(t, device=torch.device('cpu')): EDIT", {}, {}, False),
        (TEST + "def eval(net): pass\ndef f(lr): eval(0), log(locals())", {}, {}, False),
        (TEST + "run('python -c \"from train import train\"')", {}, {}, False),
        ("def test(t): f()\ndef f(): EDIT", {}, {}, True),
        (TEST + "steps = locals()", {}, {}, True),
        (TEST + "def f(name): eval(name)", {}, {}, True),
        (TEST + "import sys as s\ngetattr(s.modules[__name__], x)", {}, {}, True),
        (TEST + "from jsonargparse import CLI\nCLI()", {}, {}, True),
        (TEST + "run(f'python -c \"import os, train; train.{step}()\"')", {}, {}, True),
        ("run(f'python {step}.py')", SCORE, APART, True),
        ("run('python $STEP.py')", SCORE, APART, True),
        ("from score import score\nscore.test(0)", NESTED, {"evaluate": NESTED_TEST}, True),
        ("def test(t): pass\nif __name__ == '__main__': EDIT", {}, {}, True),
        (TEST + "if __name__ == '__main__': test(0)", {}, {}, True),
        ("@register\n" + TEST, {}, {}, True),
        ("def test(t, x=seed(EDIT)): pass", {}, {}, True),
        (TEST + "register(f'{__name__}:test')", {}, {}, True),
        (TEST + "globals()[x]", {}, {}, True),
        (TEST + "import n", {"n.py": "import train as t"}, {}, True),
        (TEST + "import n", {"n.py": "from train import *"}, {}, True),
        (TEST + "import n", {"n.py": "from train import test as t"}, {}, True),
        (TEST, {}, {"params": {"_target_": "train.test"}}, True),
        (TEST, {}, {"trainer": "train.py:test"}, True),
        (TEST + "run('python -c \"from train import test\"')", {}, {}, True),
        ("def test(t): import plots\ntest(0)", {"plots.py": "EDIT"}, {}, True),
        ("import score", SCORE, APART, True),
        ("run('python score.py')", SCORE, APART, True),
        ("run('python -m score')", SCORE, APART, True),
        ("import importlib", SCORE, APART, True),
        ("", SCORE, APART | {"code": "score.py"}, True),
    ],
)
def test_every_edit_matters_but_one_to_an_evaluation_that_nothing_else_names(
    campaign, source, files, settings, matters
):
    campaign.configure(sweeps={"s": SWEEP | settings})
    codes = []
    for word in "xy":
        for name, text in (files | {"train.py": TRAIN.format(0) + source}).items():
            campaign.write(name, text.replace("EDIT", word))
        [task] = campaign.plan().planned
        for name, content in task.snapshot.files.items():
            if name.startswith("campaign/"):
                campaign.write(task.code / name, content.decode())
        codes.append(training_code(campaign.results, task.plan, LATER))
    assert (codes[0] != codes[1]) == matters


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("identity = members = x; np.identity(2); act = 'identity'", set()),
        ("data.identity, getattr(data, 'members')", {"identity", "members"}),
        ("for p in data.train.pointer_batches(4): data.gather(p[::2] + 1), len(p)", set()),
        ("p = data.val.pointers; q = p - 1; save(q)", {POINTERS}),
        ("data.val.pointers % 7", {POINTERS}),
    ],
)
def test_what_a_trainer_asks_of_its_windows(source, expected):
    assert uses_of(ast.parse(source).body) & {"identity", "members", POINTERS} == expected


@pytest.mark.parametrize("lab", ["../lab", "lab"])
@pytest.mark.parametrize(
    "command", [["python", "-c", "from mylib import f; f()"], "bash heredoc.sh", "console-script"]
)
def test_a_library_that_only_evaluate_is_seen_to_import_counts(campaign, lab, command):
    campaign.write(f"{lab}/mylib/__init__.py", "from .core import f")
    campaign.write("score.py", "from mylib import f\nf()")
    campaign.write("heredoc.sh", "python - <<E\nfrom mylib import f\nf()\nE\n")
    sweep = {"command": command, "evaluate": "python score.py", "pythonpath": lab}
    campaign.configure(sweeps={"s": sweep})
    codes = []
    for value in (1, 2):
        campaign.write(f"{lab}/mylib/core.py", f"def f():\n    return {value}")
        [task] = campaign.launch().planned
        codes.append(training_code(campaign.results, task.plan))
    assert codes[0] != codes[1]
