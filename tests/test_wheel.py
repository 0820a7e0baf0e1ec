"""Firnline as users get it: installed from a wheel or a git URL, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from firnline.core.checksums import tree_checksums
from tests.campaigns import REPO, Campaign
from tests.compute.lsf.launches import LSF

PROJECT = ("workflow", "rules", "scripts", "profiles", "config")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")


def run(*command, **options):
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, what):
    """A new environment that borrows this one's packages, but not its editable Firnline."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    [packages] = folder.glob("lib/python*/site-packages")
    # Python reads no .pth file in a folder that a .pth file names.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "bin/python"
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", "--no-compile", what)
    return packages


@pytest.fixture(scope="module")
def installs(tmp_path_factory):
    home = tmp_path_factory.mktemp("installs")
    source = home / "source"
    for name in PROJECT:
        shutil.copytree(REPO / name, source / name)
    for name in ("Snakefile", "pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPO / name, source)
    git = ("git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    plain = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    for words in ("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "The working tree"):
        run(*git, *words, env=plain)
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", home / "dist", source)
    [wheel] = home.glob("dist/firnline-*.whl")
    found = {
        "wheel": install(home / "a", wheel),
        "git": install(home / "b", f"git+file://{source}"),
    }
    shutil.rmtree(source)
    return found


def test_both_ways_install_the_same_files(installs):
    for package in ("firnline", "firnline_workflow", "snakemake_executor_plugin_firnline"):
        wheel, git = (tree_checksums(packages / package) for packages in installs.values())
        assert wheel and {n for n in wheel if "__pycache__" not in n} <= set(git)
        assert all(wheel[name] == git[name] for name in git if "__pycache__" not in name)


# The two installs are the same, so each runs an example one way, and a rule of its own the other.
@pytest.mark.parametrize("way, on_lsf", [("wheel", False), ("git", True)])
def test_an_installed_firnline_runs_an_example(installs, lsf, tmp_path, way, on_lsf):
    packages = installs[way]
    python, firnline = (packages.parents[2] / "bin" / name for name in ("python", "firnline"))
    run(firnline, "init", "new", cwd=tmp_path)
    campaign = Campaign(tmp_path / "new")
    assert (campaign.path / "slurm/site.yaml").is_file()
    script = "import firnline.planning.snakefile as s, snakemake_executor_plugin_firnline as e"
    shown = (
        f"import sys; {script}; print(s.__file__, s.SNAKEFILE, e.__file__, *sys.path, sep='\\n')"
    )
    paths = [Path(line) for line in campaign.run(python, "-c", shown).stdout.splitlines()]
    assert all(path.is_relative_to(packages) for path in paths[:3])
    assert REPO / "workflow" not in paths

    config = yaml.safe_load((campaign.path / "config/examples/forecast.yaml").read_text())
    config["datasets"]["north_america"]["period"] = [1860, 1939]
    config["sweeps"]["pb2" if on_lsf else "pbt"] = None
    config["sweeps"] = {
        name: sweep | {"population": 2, "generations": 2, "resources": {"cpus": 1}}
        for name, sweep in config["sweeps"].items()
        if sweep
    }
    campaign.configure(config)
    ways = [("--cores", "all"), LSF][:: -1 if on_lsf else 1]
    campaign.run(python, "-m", "snakemake", *ways[0])
    [name] = config["sweeps"]
    [lineage] = campaign.lineages(name)
    assert len(lineage["checkpoints"]) == 4 and lineage["best"]["test"]["test_rmse"] < 2
    assert [bool(job["lsf_id"]) for job in lineage["jobs"]] == [on_lsf]

    with (campaign.path / "Snakefile").open("a") as snakefile:
        snakefile.write(
            f'\nrule mine:\n    input: campaign.outputs("sweeps", "{name}")\n'
            '    output: "copy.json"\n    shell: "cp {input} {output}"\n'
        )
    campaign.run(python, "-m", "snakemake", "mine", *ways[1])
    assert (campaign.path / "copy.json").exists() and len(lsf.jobs()) == (3 if on_lsf else 1)
    assert "all are intact" in campaign.run(firnline, "verify").stdout
    if not on_lsf:
        text = campaign.run(python, "-m", "snakemake", "--report", "report.html").stdout
        assert "forecast-and-error-maps.png" in text and "cannot be drawn" not in text
