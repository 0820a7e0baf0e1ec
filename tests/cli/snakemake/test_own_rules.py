from tests.campaigns import wait_for
from tests.compute.lsf.launches import kill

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
