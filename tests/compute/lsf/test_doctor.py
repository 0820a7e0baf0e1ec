import pytest

from firnline.cli import main
from tests.lsf.stand_in import PERSONALITIES


@pytest.fixture
def doctor(campaign, lsf, monkeypatch, capsys):
    sweep = {"trainer": "chain.py:train", "grid": {"params.n": [1, 2]}}
    resources = {"cpus": 2, "mem": "3GB", "walltime": "2h", "lsf": {"project": "a b"}}
    campaign.configure(sweeps={"grid": sweep | {"resources": resources}})
    monkeypatch.chdir(campaign.path)

    def run(*arguments):
        status = main(["doctor", *arguments])
        return status, "".join(capsys.readouterr())

    return run


def test_it_shows_settings_and_requests_and_writes_nothing(doctor, campaign, lsf):
    lsf.set(unit="GB")
    campaign.write("profiles/lsf/site.yaml", "queue: long")
    status, output = doctor()
    request = (
        "bsub -R 'select[mem>3] span[hosts=1] rusage[mem=3]' -n 2 -q long -P 'a b' -W 120 -M 3\n"
    )
    assert (status, output.count(request)) == (0, 2)
    assert '"auto": GB' in output
    assert (lsf.calls("bsub"), campaign.results.exists()) == ([], False)


def test_one_probe_checks_a_node(doctor, campaign, lsf):
    status, output = doctor("--submit")
    # The others are held, only to see whether bsub takes them.
    assert (status, [job["state"] for job in lsf.jobs()][1:]) == (0, ["EXIT"] * 3)
    assert "Lines for" not in output
    for check in ("Python", "shared folder", "file locks", "bsub"):
        assert f"ok     {check}:" in output
    assert list(campaign.results.iterdir()) == []


def test_the_probe_finds_what_is_wrong_on_the_node(doctor, campaign, lsf, tmp_path):
    node = tmp_path / "node"
    (node / "torch-0.1.dist-info").mkdir(parents=True)
    (node / "torch.py").write_text("__version__ = '0.1+cpu'\nclass cuda: device_count = int")
    campaign.write("profiles/lsf/site.yaml", f"setup: export PYTHONPATH={node}")
    status, output = doctor("--submit", "--gpus", "1")
    assert (status, lsf.jobs()[0]["gpus"]) == (1, 1)
    assert "FAILED Python: the node sees other packages than the login node: torch" in output
    assert "FAILED GPUs: asked for 1, and torch 0.1+cpu sees 0 (CUDA_VISIBLE_DEVICES=0)" in output


@pytest.mark.parametrize(
    ("personality", "line"),
    [("per task", "mem_per: task"), ("strict esub", "project: "), ("no arrays", "max_array: 0")],
)
def test_it_prints_the_lines_that_a_site_needs(doctor, campaign, lsf, personality, line):
    lsf.set(**PERSONALITIES[personality])
    lines = doctor("--submit")[1].partition("Lines for lsf/site.yaml\n")[2].splitlines()[0]
    assert lines.startswith(f"  {line}")
    campaign.write("profiles/lsf/site.yaml", lines)
    status, output = doctor("--submit")
    assert (status, "Lines for" in output) == (0, False)


@pytest.mark.parametrize(
    ("personality", "status", "words"),
    [
        ("local flock", 0, ["ok     file locks: a lock held", "`firnline submit` cannot"]),
        ("local locks", 1, ["FAILED file locks", "GPFS", "-o flock", "tuneUseGlobal", "nolock"]),
    ],
)
def test_locks_that_stay_on_a_node_are_found(doctor, lsf, personality, status, words):
    lsf.set(**PERSONALITIES[personality], nodes_submit=False)
    found, output = doctor("--submit")
    assert (found, [each for each in words if each not in output]) == (status, [])


def test_a_refused_probe_is_shown_as_it_is(doctor, campaign):
    campaign.write("profiles/lsf/site.yaml", "queue: nowhere")
    status, output = doctor("--submit")
    assert status == 1
    assert "nowhere: No such queue. Job not submitted." in output
    assert "Compute nodes must" not in output
