"""`environment:`, and the variables that code asks for without it."""

import hashlib
import os

import pytest

from firnline.core.errors import FirnlineError
from tests.train.runs.in_process import finished

PROGRAM = {"command": "python fit.py"}


def test_a_listed_value_is_in_the_key_and_reaches_a_job_that_does_not_inherit_it(campaign):
    campaign.write("fit.py", "import os\nprint('v', os.environ['GAIN'], os.getenv('BIAS'), 'end')")
    campaign.configure(sweeps={"s": PROGRAM | {"environment": ["GAIN", "BIAS"]}})
    os.environ["GAIN"] = "a b"
    [first] = campaign.launch().planned
    os.environ["GAIN"] = "other"
    assert campaign.plan().planned[0].plan.key != first.plan.key
    campaign.run(*first.batch_job().command, env={"BIAS": "the node's"})
    assert "v a b None end" in next(first.folder.path.glob("trials/*/*.log")).read_text()


@pytest.mark.parametrize("name", ["GAIN=2", "CUDA_VISIBLE_DEVICES"])
def test_what_cannot_be_listed(campaign, name):
    campaign.configure(sweeps={"s": {"command": "true", "environment": [name]}})
    with pytest.raises(FirnlineError, match=name):
        campaign.plan()


@pytest.mark.parametrize(
    ("code", "is_asked"),
    [
        ("os.environ['GAIN']", True),
        ("os.getenv('ga'.upper() + 'in'.upper())", True),
        ("dict(os.environ)['GAIN']", True),
        ("copy = os.environ.copy(); (lambda: copy['GAIN'])()", True),
        ("'{GAIN}/a'.format(**os.environ)", True),
        ("[v for k, v in os.environ.items() if k in ('GAIN', 'BIAS')]", True),
        ("import omegaconf; omegaconf.OmegaConf.create({'a': '${oc.env:GAIN}'}).a", True),
        ("os.system('echo $GAIN')", True),
        ("os.environ.copy(), dict(os.environ), {**os.environ}, list(os.environ.items())", False),
        ("os.environ['GAIN'] = '1'; os.environ['GAIN']", False),
        ("os.getenv('LSB_JOBID'), os.getenv('SSH_TTY')", False),
    ],
)
def test_a_variable_counts_if_the_users_code_asked_for_it(campaign, refusal, code, is_asked):
    campaign.write("t.py", f"import os\ndef train(trial):\n    {code}")
    os.environ.update(dict.fromkeys(["GAIN", "LSB_JOBID", "SSH_TTY"], "1"))
    finished(campaign, trainer="t.py:train")
    assert not refusal()
    os.environ.update(dict.fromkeys(["GAIN", "LSB_JOBID", "SSH_TTY"], "2"))
    assert ("`environment: [GAIN]`" in refusal(), bool(refusal())) == (is_asked, is_asked)


@pytest.mark.parametrize("asks_too", [True, False])
def test_a_librarys_lookups_do_not_hide_the_users_own(campaign, refusal, asks_too):
    own = "os.getenv('posixly_correct'.upper())" if asks_too else "None"
    by_library = "[getopt.gnu_getopt([], '') for _ in range(200)]"
    campaign.write("t.py", f"import getopt, os\ndef train(trial):\n    {by_library}, {own}")
    finished(campaign, trainer="t.py:train")
    os.environ["POSIXLY_CORRECT"] = "1"
    assert ("POSIXLY_CORRECT" in refusal()) == asks_too


def test_a_name_that_the_user_takes_from_a_library_counts(campaign, refusal):
    name = "next(c for c in getopt.gnu_getopt.__code__.co_consts if str(c).isupper())"
    body = f"[getopt.gnu_getopt([], '') for _ in range(200)], os.getenv({name})"
    campaign.write("t.py", f"import getopt, os\ndef train(trial):\n    {body}")
    finished(campaign, trainer="t.py:train")
    os.environ["POSIXLY_CORRECT"] = "1"
    assert "POSIXLY_CORRECT" in refusal()


@pytest.mark.parametrize(
    ("script", "is_asked"),
    [
        ("echo ${GAIN:-1}", True),
        ("GAIN=${GAIN:-1}; export GAIN; python fit.py", True),
        ("python fit.py", True),
        ("export GAIN=3\necho $GAIN\npython fit.py", False),
    ],
)
def test_a_variable_that_was_not_set_counts_unless_a_script_sets_it(
    campaign, refusal, script, is_asked
):
    campaign.write("fit.py", "import os\nos.getenv('GAIN')")
    campaign.write("fit.sh", script)
    finished(campaign, command="bash fit.sh")
    os.environ["GAIN"] = "2"
    assert ("was not set then" in refusal()) == is_asked


def test_what_the_site_sets_for_a_job_is_left_out_and_no_secret_can_be_guessed(campaign, refusal):
    campaign.write("fit.py", "import os\nos.environ['NODE_DISK'], os.environ['PASSWORD']")
    campaign.configure(sweeps={"s": PROGRAM})
    os.environ["PASSWORD"] = "hunter2"
    campaign.env["NODE_DISK"] = "/local/17"
    campaign.run_here()
    assert not refusal()
    os.environ["PASSWORD"] = "hunter3"
    assert "PASSWORD" in refusal() and "hunter" not in refusal()
    guesses = [b"hunter2", hashlib.sha256(b"PASSWORD=hunter2").hexdigest()[:16].encode()]
    stored = [file.read_bytes() for file in campaign.results.rglob("*") if file.is_file()]
    assert not any(guess in content for guess in guesses for content in stored)
    assert (campaign.results / "dependencies.key").stat().st_mode & 0o077 == 0


def test_a_lookup_does_not_break_a_compiled_graph(campaign):
    campaign.write(
        "t.py",
        """
        import os, torch

        def train(trial):
            scale = lambda x: x * 2 if os.environ.get("TWICE") else x
            torch.compile(scale, backend="eager", fullgraph=True)(torch.ones(1))
        """,
    )
    finished(campaign, trainer="t.py:train")
