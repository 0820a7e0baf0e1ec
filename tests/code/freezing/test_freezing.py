import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from firnline.code.freezing.fingerprint import fingerprint
from firnline.core.errors import FirnlineError
from firnline.planning.launch import launch
from tests.train.runs.in_process import finished

SAMPLE = b"""
async def f(a, /, b=1, *c, d: int = 2) -> None:
    try:
        return [f"{a!r:>{b}} {d['x']}" for a in c if a is not ...], b"x", 1.0, "caf\xc3\xa9", None
    except* ValueError:
        pass
class C(B, metaclass=M):
    x = lambda: {**y, 1: 0}
"""


def frozen_names(campaign, **sweep):
    campaign.configure(sweeps={"s": sweep})
    [task] = campaign.plan().planned
    return set(task.plan.code.fingerprints)


def test_fingerprints_never_move():
    """If this fails, every user's keys have changed."""
    assert (
        fingerprint("a.py", SAMPLE)
        == "596600f30c8c8b098e8618373ebaf6bce685f4fbf40f038366c87c8bd942be87"
    )


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ('"""Doc."""\ndef f( x ):  # why\n    """Doc."""\n\n    return (x + 1)\r\n', True),
        ("def f(x): return x + 1.0", False),
        ("def f(x): return x + True", False),
        ("def f(x): return 1 + x", False),
        ("def f(x):\n    x + 1", False),
    ],
)
def test_only_what_code_does_counts(other, same):
    assert (
        fingerprint("a.py", b"def f(x): return x + 1") == fingerprint("a.py", other.encode())
    ) == same


def test_imports_are_followed_everywhere_and_nothing_else_is_taken(campaign):
    used = {
        "exp/train.py": "import beside, top\ndef train(trial):\n    from pkg.sub import deep\n",
        "exp/beside.py": "import importlib; importlib.import_module('named')",
        "top.py": "from spaced.inner import thing; from star import *",
        "named.py": "",
        "spaced/inner.py": "thing = 1",
        "star/__init__.py": "",
        "star/any.py": "",
        "pkg/__init__.py": "",
        "pkg/sub/__init__.py": "",
        "pkg/sub/deep.py": "from .. import up",
        "pkg/up.py": "",
    }
    for name, text in (used | {"pkg/unused.py": "", "other.py": ""}).items():
        campaign.write(name, text)
    assert frozen_names(campaign, trainer="exp/train.py:train") == set(used)
    assert finished(campaign, trainer="exp/train.py:train")["checkpoints"][0]["status"] == "ok"


def test_what_a_command_names_is_frozen_but_not_its_data_or_environment(campaign):
    for name in ("tool/__init__.py", "tool/__main__.py", "net.yaml", "data.csv", "env/pyvenv.cfg"):
        campaign.write(name, "")
    campaign.write("env/bin/python", '#!/bin/sh\ntest -e data.csv -a -e "${3#--net=}"').chmod(0o755)
    command = ["env/bin/python", "-m", "tool", f"--net={campaign.path}/net.yaml", "data.csv"]
    names = frozen_names(campaign, command=command, inputs="data.csv")
    assert names == {"tool/__init__.py", "tool/__main__.py", "net.yaml"}
    lineage = finished(campaign, command=command, inputs="data.csv")
    assert lineage["settings"]["command"][3] == "--net=net.yaml"


@pytest.mark.parametrize("name", ["../outside/fit.py", "ABSOLUTE", "random.py", "pkg/fit.py"])
def test_a_trainer_runs_frozen_wherever_it_lies(campaign, name):
    name = name.replace("ABSOLUTE", str(campaign.path.parent / "lab/fit.py"))
    campaign.write("pkg/__init__.py", "")
    imported = "from . import part" if "pkg" in name else "import part"
    file = campaign.write(name, f"{imported}\ndef train(trial): return {{'v': part.V}}")
    file.with_name("part.py").write_text("V = 1")
    campaign.configure(sweeps={"s": {"trainer": f"{name}:train"}})
    [task] = campaign.launch().planned
    file.unlink()
    file.with_name("part.py").write_text("V = 2")
    campaign.run(*task.batch_job().command)
    assert campaign.lineages("s")[0]["checkpoints"][0]["metrics"] == {"v": 1}


def test_a_module_that_was_not_frozen_is_an_error_and_never_the_live_one(campaign):
    campaign.write("hidden.py", "")
    campaign.write("t.py", "def train(trial): __import__('hid' + 'den')")
    campaign.configure(sweeps={"s": {"trainer": "t.py:train"}})
    campaign.env["PYTHONPATH"] = f".:{campaign.path}"
    said = campaign.run_here(check=False)
    assert "No module named 'hidden'" in said and "under `code:`" in said


def test_bulk_is_refused_with_its_size(campaign):
    with campaign.write("lib/weights.bin", "").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(FirnlineError, match=r"sweeps\.s\.code: lib is 3\.0 GB .* `inputs:`"):
        frozen_names(campaign, trainer="chain.py:train", code="lib/")


def test_frozen_files_are_read_only_and_racing_launches_agree(campaign):
    campaign.configure(sweeps={"s": {"trainer": "chain.py:train"}})
    plans = [campaign.plan() for _ in range(4)]  # Python 3.11's `ast.parse` is not thread-safe.
    with ThreadPoolExecutor(4) as pool:
        launches = list(pool.map(lambda plan: launch(plan, print), plans))
    [folder] = [path for path in (campaign.results / "frozen").iterdir() if path.is_dir()]
    assert {each.planned[0].plan.code.frozen for each in launches} == {folder.name}
    for path in folder.rglob("*"):
        assert bool(path.stat().st_mode & 0o200) == path.is_dir()


def test_changed_frozen_code_is_refused_and_the_advice_works(campaign):
    campaign.configure(sweeps={"s": {"trainer": "chain.py:train"}})
    [task] = campaign.launch().planned
    frozen = campaign.results / "frozen" / task.plan.code.frozen
    os.chmod(frozen / "campaign/chain.py", 0o644)
    (frozen / "campaign/chain.py").write_text("")
    assert f"Delete {frozen} and launch again" in campaign.run_here(check=False)
    subprocess.run(["rm", "-rf", frozen], check=True)
    with (campaign.path / "chain.py").open("a") as file:
        file.write("# a comment\n")
    campaign.run_here()
    assert [lineage["key"] for lineage in campaign.lineages("s")] == [task.plan.key]


def test_the_manifest_has_the_git_commit_and_counts_untracked_code_as_dirty(campaign):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    for command in (["init"], ["add", "chain.py"], [*identity, "commit", "-m", "x"]):
        campaign.run("git", *command)
    commit = campaign.run("git", "rev-parse", "HEAD").stdout.strip()
    campaign.write("new.py", "from chain import train")
    for trainer, dirty in (("chain.py:train", False), ("new.py:train", True)):
        code = finished(campaign, trainer=trainer)["code"]
        assert (code["git_commit"], code["git_dirty"]) == (commit, dirty)


@pytest.mark.parametrize("line", ["cd {}; python chain.py", "python ~/campaign/chain.py"])
def test_a_script_may_not_reach_back_into_the_campaign_folder(campaign, monkeypatch, line):
    monkeypatch.setenv("HOME", str(campaign.path.parent))
    campaign.write("run.sh", line.format(campaign.path))
    with pytest.raises(FirnlineError, match="Use a relative path"):
        frozen_names(campaign, command="sh run.sh")


def test_scripts_in_a_shell_line_and_settings_from_elsewhere_are_frozen(campaign):
    net = str(campaign.write(campaign.path.parent / "net.yaml", ""))
    command = ["bash", "-c", f"python chain.py {campaign.path}/data.csv", net]
    assert frozen_names(campaign, command=command) == {"chain.py", net}
