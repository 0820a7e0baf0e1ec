import pytest

from firnline.batch.lsf import probe
from firnline.cli import main
from firnline.storage.files import json_bytes, read_json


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
    assert (status, len(lsf.jobs())) == (0, 1)
    for check in ("Python", "shared folder", "file locks"):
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


def test_a_lock_that_the_node_does_not_see_fails_the_probe(tmp_path):
    question = {"environment": {"python": "", "packages": {}}, "gpus": 0, "nodes": 1}
    (tmp_path / probe.QUESTION).write_bytes(json_bytes(question))
    (tmp_path / probe.HELD_GUARD).touch()
    probe.main(tmp_path)
    findings = {name: well for name, well, _ in read_json(tmp_path / probe.ANSWER)["findings"]}
    assert (findings["file locks"], findings["shared folder"]) == (False, True)


def test_a_refused_probe_is_shown_as_it_is(doctor, campaign):
    campaign.write("profiles/lsf/site.yaml", "queue: nowhere")
    status, output = doctor("--submit")
    assert status == 1
    assert "nowhere: No such queue. Job not submitted." in output
    assert "Compute nodes must" not in output
