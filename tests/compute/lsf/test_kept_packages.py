from firnline.compute.batch.submitted import SubmittedFolder
from tests.campaigns import wait_for
from tests.environments import create_environment, install, site_packages

TRAINER = """
    import subprocess
    import gizmo

    def train(trial):
        programs = {
            "python": ["python", "-c", "import gizmo; print(gizmo.VERSION)"],
            "script": ["gadget"],
        }
        said = {name: subprocess.check_output(words) for name, words in programs.items()}
        return {"function": gizmo.VERSION} | {n: int(text.split()[-1]) for n, text in said.items()}
"""
PROGRAM = """
    python -c "import gizmo; print('python', gizmo.VERSION)"
    gadget
    source other/bin/activate
    python -c "import gizmo; print('named', gizmo.VERSION)"
"""


def test_a_package_that_is_upgraded_while_jobs_pend_does_not_reach_them(campaign, lsf, tmp_path):
    own, other = map(create_environment, (tmp_path / "venv", campaign.path / "other"))
    campaign.write("train.py", TRAINER)
    campaign.write("fit.sh", PROGRAM)
    printed = {name: rf"{name} (\d)" for name in ("python", "script", "named")}
    sweeps = {"function": {"trainer": "train.py:train"}}
    campaign.configure(sweeps=sweeps | {"sh": {"command": "bash fit.sh", "metrics_from": printed}})
    campaign.write("profiles/lsf/site.yaml", "settle_time: 1")
    submit = "import sys; from firnline.cli import main; sys.exit(main())"

    lsf.hold()
    campaign.run(own / "bin/python", "-c", submit, "submit", "--seconds-between-status-checks", "1")
    for environment in (own, other):
        install(site_packages(environment), 2)
    # The controller would not even start with this.
    (site_packages(own) / "snakemake.py").write_text("raise SystemExit('a broken upgrade')")
    lsf.release()

    [folder] = SubmittedFolder.every(campaign.results)
    assert wait_for(folder.outcome) == "has finished", folder.submissions()[0].log.read_text()
    [function], [program] = campaign.lineages("function"), campaign.lineages("sh")
    assert function["checkpoints"][0]["metrics"] == {"function": 1, "python": 1, "script": 1}
    assert program["checkpoints"][0]["metrics"] == dict.fromkeys(printed, 1)
    assert program["environment"]["packages"]["gadget"] == "1.0"
