"""What a key's jobs held: measured by real jobs, and added up from planted records."""

import csv
import io
import json
import os
import shutil
import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

import firnline
from firnline.compute.batch.submission import Submission, SubmissionFiles
from firnline.compute.jobs.spending import handed_on
from firnline.core.files import replace_file
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import Attempt, Request
from firnline.core.records.usage import Usage
from firnline.results.cost.amounts import Cost
from tests.campaigns import wait_for
from tests.formats.make_fixture import ARCHIVES, unpack
from tests.quick import command

HOUR = 3600

# Two children hold 150 MB each at once. The first attempt waits to be killed.
HUNGRY = """
    import os, subprocess, sys, time

    def train(trial):
        (trial.checkpoint_dir / "weights").touch()
        if os.path.exists(trial.params["hang"]):
            os.remove(trial.params["hang"])
            time.sleep(600)
        hold = "import time; kept = b'x' * (150 << 20); time.sleep(3)"
        for child in [subprocess.Popen([sys.executable, "-c", hold]) for _ in range(2)]:
            child.wait()
        return {"loss": 1}
"""


def at(hours):
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hours)).isoformat()


def plant(folder, part, start, hours, submitted=None, **fields):
    """A job's records, with its times in hours."""
    job = folder.job(part)
    if submitted is not None:
        latest = SubmissionFiles.latest(job)
        number = latest.number + 1 if latest else 1
        fields["job_name"] = name = f"fl-{part}[{number}]"
        sent = Submission(number=number, name=name, submitted=at(submitted), arguments=[])
        replace_file(SubmissionFiles(job, number).record, sent.to_bytes())
    usage = Usage(start=at(start), seconds=hours * HOUR, **{"peak_mem_mb": 100} | fields)
    replace_file(job.path / f"usage-{len(job.usage_files())}.json", usage.to_bytes())


@pytest.fixture
def folder(tmp_path):
    return KeyFolder(tmp_path / "sweeps/s/key")


def test_a_killed_job_counts_and_training_that_is_taken_over_counts_once(campaign, capsys):
    campaign.write("hungry.py", HUNGRY)
    hang = campaign.write("../hang", "")
    sweep = {"trainer": "hungry.py:train", "params": {"hang": str(hang)}, "resources": {"cpus": 3}}
    campaign.configure(sweeps={"s": sweep})
    [planned] = campaign.launch().planned
    began = time.monotonic()
    job = campaign.spawn(*planned.batch_job().command)
    try:
        wait_for(lambda: not hang.exists())
        least = time.monotonic() - began + 1
        wait_for(lambda: (Cost.of(planned.folder).cpu_hours or 0) * HOUR > 3 * least)
    finally:
        os.killpg(job.pid, signal.SIGKILL)
        job.wait()
    campaign.run_here()
    most = time.monotonic() - began
    cost = firnline.load_run(planned.folder.path).cost
    assert 3 * (least + 3) < cost.cpu_hours * HOUR < 3 * most
    assert (cost.attempts, cost.gpu_hours, cost.queue_seconds) == (2, 0, 0)
    assert 300 < cost.peak_mem_mb < 600 and not cost.is_estimate

    campaign.configure(sweeps={"s": sweep, "again": sweep})
    campaign.run_here()
    rows = {r["sweep"]: r for r in json.loads(command(campaign, capsys, "results", "--json")[1])}
    assert campaign.lineages("again")[0]["taken_over"]["calls"] == 1
    assert rows["s"]["cpu_hours"] == cost.cpu_hours
    assert 0 < rows["again"]["cpu_hours"] * HOUR < 3 * (time.monotonic() - began - most)
    total = json.loads(command(campaign, capsys, "status", "--json")[1])["cost"]
    assert total["cpu_hours"] == pytest.approx(cost.cpu_hours + rows["again"]["cpu_hours"])
    table = csv.DictReader(io.StringIO(command(campaign, capsys, "results", "s", "--csv")[1]))
    assert float(next(table)["cpu_hours"]) == cost.cpu_hours
    for words in ("results",), ("status",):
        text = command(campaign, capsys, *words)[1]
        assert "CPU h" in text and cost.cells["memory"] in text and "GPU" not in text
        assert f"The campaign has held {total['cpu_hours']:.2g} CPU hours" in text
    assert "1 run(s) took training over" in command(campaign, capsys, "results")[1]
    assert "CPU hours" in command(campaign, capsys, "results", "--format", "markdown")[1]

    assert rows["again"]["cpu_hours_taken_over"] == cost.cpu_hours
    assert rows["s"]["cpu_hours_taken_over"] is None
    for words in ("results", "again"), ("status",):
        assert "CPU h taken over" in command(campaign, capsys, *words)[1]
    campaign.configure(sweeps={"again": sweep})
    assert command(campaign, capsys, "gc", "s", "--yes")[0] == 0
    assert not planned.folder.path.exists()
    after = json.loads(command(campaign, capsys, "status", "--json")[1])["cost"]
    assert after["cpu_hours"] == pytest.approx(total["cpu_hours"])
    assert command(campaign, capsys, "verify")[0] == 0


def test_training_counts_once_however_often_it_is_handed_on(tmp_path):
    first, second, third, late = (KeyFolder(tmp_path / "sweeps/s" / key) for key in "abcd")

    def take_over(taker, giver, start):
        replace_file(taker.taken_cost_file, handed_on(giver).to_bytes())
        plant(taker, "main", start, 1, cpus=1)

    def total(*folders):
        return Cost.total(map(Cost.of, folders)).whole.cpu_hours

    plant(first, "main", 0, 100, cpus=1)
    take_over(second, first, 100)
    take_over(third, second, 101)
    plant(first, "main", 102, 10, cpus=1)
    take_over(late, first, 112)
    assert Cost.of(third).in_words.startswith("1 CPU hours, 101 CPU hours taken over")
    assert total(first, second, third, late) == total(late, third) == 113
    assert total(third) == 102

    shutil.rmtree(first.path)
    take_over(first, late, 113)
    assert total(first, second, third, late) == 114


def test_attempts_add_up_with_what_each_held(folder):
    plant(folder, "main", 1, 2, submitted=0, cpus=4, gpus=1, peak_mem_mb=900)
    plant(folder, "main", 3.5, 1, submitted=3, cpus=16, gpus=4, hosts=2)
    plant(folder, "main", 3.6, 0.8, hosts=0, peak_mem_mb=2000, job_name="fl-main[2]")
    assert Cost.of(folder) == Cost(24, 6, 1.5 * HOUR, 2000, attempts=2)


def test_jobs_that_join_count_and_wait_side_by_side(folder):
    plant(folder, "main", 2, 3, submitted=0, cpus=4)
    plant(folder, "peer-2", 1, 4, submitted=0, cpus=4)
    plant(folder, "peer-3", 4, 1, submitted=0, cpus=4)
    cost = Cost.of(folder)
    assert (cost.cpu_hours, cost.queue_seconds) == (32, HOUR)


def test_a_requeued_job_waits_twice(folder):
    plant(folder, "main", 1, 2, submitted=0, cpus=1)
    plant(folder, "main", 5, 1, cpus=1, job_name="fl-main[1]")
    assert Cost.of(folder).queue_seconds == 3 * HOUR


def test_a_local_job_holds_no_gpu_while_it_waits_for_one(folder):
    plant(folder, "main", 0, 3, cpus=1, gpus=2, work_start=2 * HOUR)
    plant(folder, "main", 3, 1, cpus=1, gpus=2)
    assert Cost.of(folder).gpu_hours == 2


def test_what_is_not_known_is_not_zero(folder):
    assert Cost.of(folder) == Cost()
    replace_file(folder.request_file, Request(cpus=2).to_bytes())
    killed = Attempt(part="main", hosts=["a"], start=at(0), log="log")
    replace_file(folder.job().path / "attempt-0001.json", killed.to_bytes())
    assert Cost.of(folder) == Cost(queue_seconds=0, attempts=1, is_estimate=True)
    (folder.path / "log").write_text(f"{at(1)} generation 1\n{at(2)} Traceback\n2020 of it\n")
    assert Cost.of(folder).in_words == "about 4 CPU hours"


def test_a_damaged_record_makes_an_estimate(folder):
    plant(folder, "main", 0, 1, cpus=1)
    (folder.job().path / "usage-cut.json").write_text("{")
    assert Cost.of(folder) == Cost(1, 0, 0, 100, attempts=1, is_estimate=True)


@pytest.mark.parametrize("release", ARCHIVES)
def test_runs_of_earlier_releases_show_what_is_known(campaign, capsys, release):
    unpack(campaign, ARCHIVES[release])
    output = command(campaign, capsys, "results", "--json")[1]
    rows = [row for row in json.loads(output) if row["state"] == "finished"]
    assert len(rows) > 2
    for row in rows:
        assert row["cpu_hours"] > 0 and row["cost_is_estimate"] and row["peak_mem_mb"] is None
    assert "The campaign has held about " in command(campaign, capsys, "status")[1]
