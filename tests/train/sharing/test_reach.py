"""Which edits of a trainer's files can change its training."""

import ast

import pytest

from firnline.train.sharing.code import training_code
from firnline.train.sharing.data_use import HANDLES, POINTERS, habits_of
from firnline.train.sharing.reach import Reach

TRAIN = "def train(trial):\n    return {}\n"


def reached(files, text):
    reach = Reach({name: source.encode() for name, source in files.items()})
    reach.add_reference("train.py:train")
    reach.add_text(text)
    kept = {name: list(map(ast.unparse, reach.statements(name))) for name in reach.reached}
    return files if reach.is_reflective else kept


@pytest.mark.parametrize(
    ("files", "text", "matters"),
    [
        ({"train.py": "@torch.no_grad()\ndef test(t): EDIT\n" + TRAIN.format(0)}, "", False),
        ({"train.py": "SIZE = 'EDIT'\ndef test(t): SIZE\n" + TRAIN.format(0)}, "", False),
        ({"train.py": "import os as EDIT\ndef test(t): EDIT\n" + TRAIN.format(0)}, "", False),
        ({"train.py": "def test(t): EDIT\n" + TRAIN.format("'train.log', net.test()")}, "", False),
        ({"train.py": "def test(t): EDIT\nif __name__ == '__main__': test(0)"}, "", False),
        (
            {"train.py": "import plots\ndef test(t): plots.f", "plots.py": "def f(): EDIT"},
            "",
            False,
        ),
        ({"train.py": "from n import a\n" + TRAIN.format("a"), "n.py": "def b(): EDIT"}, "", False),
        ({"train.py": "import plots\ndef test(t): plots.f", "plots.py": "seed(EDIT)"}, "", True),
        ({"train.py": "import n\n" + TRAIN.format("n"), "n.py": "def b(): EDIT"}, "", True),
        ({"train.py": "from n import *", "n.py": "def b(): EDIT"}, "", True),
        ({"train.py": "from n import train", "n.py": "A = 'EDIT'\n" + TRAIN.format("A")}, "", True),
        ({"train.py": "import registers_EDIT"}, "", True),
        ({"train.py": "@register\ndef f(): EDIT"}, "", True),
        ({"train.py": "def f(): EDIT\nregister(f'{__name__}:f')"}, "", True),
        ({"train.py": "def f(): EDIT\n" + TRAIN.format("globals()[trial]")}, "", True),
        ({"train.py": "def build(): EDIT"}, "_target_: train.build", True),
        ({"train.py": TRAIN.format("run('python n.py')"), "n.py": "def f(): EDIT"}, "", True),
        ({"train.py": "", "n.py": "if __name__ == '__main__': EDIT"}, "python -m n", True),
        ({"train.py": "", "n.py": "def f(): EDIT"}, "python -c 'from n import f; f()'", True),
        ({"train.py": "", "n.py": "def f(): EDIT"}, "import os, n as m; m.f()", True),
    ],
)
def test_an_edit_matters_only_if_training_can_reach_it(files, text, matters):
    before, after = ({n: s.replace("EDIT", word) for n, s in files.items()} for word in "xy")
    assert (reached(before, text) != reached(after, text)) == matters


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("identity = members = x; np.identity(2); act = 'identity'", set()),
        ("data.identity, getattr(data, 'members')", {"identity", "members"}),
        ("for p in data.train.pointer_batches(4): data.gather(p[::2] + 1), len(p)", {HANDLES}),
        ("p = data.val.pointers; q = p - 1; save(q)", {HANDLES, POINTERS}),
        ("data.val.pointers % 7", {HANDLES, POINTERS}),
    ],
)
def test_what_a_trainer_asks_of_its_windows(source, expected):
    assert (
        habits_of(ast.parse(source).body) & {"identity", "members", HANDLES, POINTERS} == expected
    )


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
        codes.append(training_code(campaign.results, task.plan, []))
    assert codes[0] != codes[1]
