import psutil

from tests.campaigns import wait_for
from tests.compute.lsf.launches import LSF, kill

RULES = """
rule table:
    output: "table.txt"
    shell: "echo first > {output}; while [ -e slow ]; do sleep 0.1; done; echo second >> {output}"

rule publish:
    input: "table.txt"
    output: "published.txt"
    shell: "cp {input} {output}"
"""


def test_half_an_output_is_never_taken_for_finished(campaign):
    campaign.configure(sweeps={})
    for file, text in [
        ("Snakefile", RULES),
        ("profiles/default/config.yaml", "ignore-incomplete: true"),  # As `init` once wrote it.
    ]:
        with (campaign.path / file).open("a") as opened:
            opened.write(text)
    slow = campaign.write("slow", "")
    first = campaign.start("publish", "--cores", "1")
    try:
        wait_for((campaign.path / "table.txt").exists)
        second = campaign.snakemake("publish", "--cores", "1", check=False)
    finally:
        kill(first)
    assert second.returncode and "is writing table.txt" in second.stdout
    slow.unlink()
    campaign.snakemake("publish", "--cores", "1")
    assert (campaign.path / "published.txt").read_text() == "first\nsecond\n"


def test_on_a_cluster_only_the_job_that_was_cut_short_runs_again(campaign, lsf):
    campaign.configure(sweeps={})
    rule = RULES.partition("rule publish")[0].replace("table.txt", "{name}.txt")
    with (campaign.path / "Snakefile").open("a") as snakefile:
        snakefile.write(rule.replace("echo first", "echo $PPID"))
    slow, files = campaign.write("slow", ""), [campaign.path / "cut.txt", campaign.path / "ok.txt"]
    controller = campaign.start("cut.txt", "ok.txt", *LSF)
    try:
        wait_for(lambda: all(file.exists() and file.read_text() for file in files))
    finally:
        kill(controller)
    script = psutil.Process(int(files[0].read_text()))
    for process in [script, *script.children()]:  # As when its host fails.
        process.kill()
    slow.unlink()
    lsf.wait_until_idle()
    campaign.snakemake("cut.txt", "ok.txt", *LSF)
    assert all(file.read_text().endswith("second\n") for file in files)
    assert len(lsf.jobs()) == 3
