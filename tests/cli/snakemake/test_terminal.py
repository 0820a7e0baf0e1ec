"""What real launches print."""

import re

from tests.compute.lsf.launches import LSF

TRAINER = """
    def train(trial):
        lr, seed = trial.params["lr"], trial.seed
        if lr == 0.0001 and seed > 1:
            raise ValueError(f"diverged on seed {seed} \\x1b[2J")
        return {"loss": 1000 * lr + seed / 10}
"""
RATES = [0.1, 0.01, 0.0001, 0.001, 0.00123456]
GRID = {
    "trainer": "train.py:train",
    "metric": "loss",
    "mode": "min",
    "grid": {"params.lr": RATES, "seed": [0, 1, 2, 3]},
}


def warn_in_every_job(campaign):
    script = campaign.path / "scripts/train.py"
    warning = 'first=lambda job: job.say("warning: mind the gap")'
    script.write_text(script.read_text().replace("first=take_over", warning))


def test_a_grid_of_twenty_fits_a_screen_and_names_its_failures(campaign):
    campaign.write("train.py", TRAINER)
    campaign.configure(sweeps={"nn": GRID})
    done = campaign.snakemake("--cores", "2", check=False, env={"COLUMNS": "30"})
    said, lines = done.stdout, done.stdout.splitlines()
    assert done.returncode == 1 and len(lines) < 60, said
    assert re.search(r"\n\d+ of 20 finished.*; about \d+ (s|min) left\n", said), said
    rows = [line.split() for line in lines if re.match(r"\d +nn ", line)]
    assert [row[2] for row in rows] == ["0.001", "0.00123456", "0.01", "0.1", "0.0001"]
    assert "1.15" in rows[0]
    assert said.count("Traceback") == 1 and "\x1b" not in said
    for seed in (2, 3):
        [line] = [each for each in lines if each.startswith(f"nn/lr=0.0001,seed={seed} failed: ")]
        log = campaign.path / line.rpartition("Log: ")[2]
        assert f"diverged on seed {seed}" in line and "Traceback" in log.read_text()
    assert "rule train" not in said
    [log] = campaign.path.glob(".snakemake/log/*.log")
    assert log.name in said and log.read_text().count("localrule train:") == 20

    assert "2 runs of sweeps/nn are due: the last attempt failed" in campaign.snakemake("-n").stdout
    campaign.write("train.py", TRAINER.replace("1000", "2000"))
    assert campaign.snakemake("-n").stdout.endswith(
        "A launch would run nn (20 jobs).\n"
        "sweeps/nn gets 20 new keys, as for nn/lr=0.1,seed=0:\n  train.py changed\n"
    )
    assert len(campaign.folders("nn")) == 20


def test_through_lsf_a_grid_shows_a_few_submissions_and_every_failure(campaign, lsf):
    campaign.write("train.py", TRAINER)
    grid = {"params.lr": [0.0001, 0.1], "seed": [0, 1, 2]}
    campaign.configure(sweeps={"nn": GRID | {"grid": grid}})
    warn_in_every_job(campaign)
    said = campaign.snakemake(*LSF, check=False).stdout
    assert len(re.findall(r"\n\[nn\S+\] warning: mind the gap", said)) == 1
    assert "and 3 more): mind the gap" in said
    assert len(re.findall(r"(?m)^nn/lr=\S+ is submitted as LSF job 101\[", said)) == 3
    assert "is RUN" not in said and "rule train" not in said
    assert re.search(r"\nnn/lr=0.0001,seed=2 \(LSF job 101\[\d\]\) failed", said), said
    assert re.search(r"\nnn/lr=0.0001,seed=2 failed: .*diverged on seed 2.* Log: results/", said)


def test_warnings_crashes_and_the_users_own_rules_are_never_hidden(campaign):
    campaign.write(
        "train.py",
        """
        import os, signal

        def train(trial):
            if trial.seed == 4:
                os.kill(os.getpid(), signal.SIGKILL)
            return {"loss": 1}
        """,
    )
    with (campaign.path / "Snakefile").open("a") as snakefile:
        snakefile.write(
            '\nrule mine:\n    output: "x"\n    shell: "echo my own words >&2; exit 3"\n'
            'onstart:\n    logger.warning("heed this")\n    logger.info("and this")\n'
        )
    sweep = {"trainer": "train.py:train", "params": {"lr": 1}, "grid": {"seed": [0, 1, 2, 3, 4]}}
    campaign.configure(sweeps={"s": sweep})
    warn_in_every_job(campaign)
    said = campaign.snakemake("all", "mine", "--cores", "2", check=False).stdout
    for words in ("my own words", "Error in rule mine", "exit status 3", "heed this", "and this"):
        assert words in said, said
    assert re.search(r"s/seed=4 ended with (SIGKILL|exit status 137)", said), said
    assert re.search(r"\ns/seed=4 was stopped.* Log: results/sweeps/s/", said)
    assert said.count("mind the gap") == 2
    assert re.search(r"warning \(s/seed=\d; .* and 2 more\): mind the gap", said)
