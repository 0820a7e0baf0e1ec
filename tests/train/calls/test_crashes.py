"""Steps of a shell script that fail while the script goes on."""

import subprocess
import sys

import pytest

from tests.train.runs.in_process import finished, train

CRASHES = [
    ("bash", "python raises.py 2>&1 | tee log", "exited with status 1"),
    ("bash", "python exits.py | tee log\necho done", "exits.py"),
    ("bash", "f() { sh -c 'kill -9 $$' | tee log; }\nf\ndate", "status 137"),
    ("bash", "python fine.py\npython raises.py\necho done", "raises.py raised ValueError: no"),
    ("bash", "python exits.py | grep -v x | tee log\ndate", "exits.py exited with 3"),
    ("bash", "python raises.py | cat", "raises.py raised"),
    ("bash", "python raises.py &\nwait", "raises.py raised"),
    ("bash", "python -m raises\ndate", "raises.py raised"),
    ("bash", "X=1 python -u dies.py > log 2>&1\ndate", "killed by signal 9"),
    ("bash", "python dies.py\necho status $?", "killed by signal 9"),
    ("bash", "python dies.py\npython dies.py not now", "killed by signal 9"),
    ("bash", "perl model.pl\necho done", "singular"),
    ("bash", 'set -u\nM=model.pl; P=perl\n$P "${M}"\ndate', "exited with"),
    ("bash", 'run() { "$@"; date; }\nrun perl model.pl', "exited with"),
    ("bash", "for fold in 1 2; do perl model.pl $fold; done\ndate", "model.pl"),
    ("bash", "loss=$(perl model.pl)\ndate", "model.pl"),
    ("bash", "perl model.pl | cat\ndate", "model.pl"),
    ("bash", "perl model.pl 2>&1 | tail -1", "model.pl"),
    ("bash", "perl model.pl &\nwait $!\ndate", "wait"),
    ("bash", "bash inner.sh\ndate", "inner.sh"),
    ("bash", "cp /bin/false model\n./model\ndate", "./model"),
    ("bash", "cp /bin/false model\nM=$PWD/model\ntimeout 9 $M\ndate", "timeout 9"),
    ("bash", "(cd . && perl model.pl)\ndate", "model.pl"),
    ("bash", "perl - <<END\ndie\nEND\ndate", "perl -"),
    ("sh", "perl model.pl &\nsleep 0.1 &\nsleep 0.2\nwait", "wait"),
    ("sh", "perl model.pl\necho done", "model.pl"),
    ("sh", "echo 1 | perl model.pl | cat\necho $?", "model.pl"),
    ("sh", "perl model.pl\necho status $?", "model.pl"),
    ("sh", "python exits.py | tee log", "exited with status 3"),
    ("sh", 'echo "loss $(perl model.pl)"', "`perl model.pl` exited with"),
    ("sh", "set -e\nexport X=`perl model.pl` || X=0", "model.pl"),
    ("sh", "cat <<END\n$(echo $(perl model.pl))\nEND", "model.pl"),
    ("sh", 'set -e\nx="$(perl model.pl) $(date)"', "model.pl"),
    ("bash", 'f() { local x=$("$@"); [ $? = 0 ] || date; }\nf perl model.pl', "exited with"),
    ("bash", "set -eu\nfor x in $(echo 1; perl model.pl); do date; done", "model.pl"),
    ("bash", 'while read x; do date; done <<< "$(perl model.pl)"', "model.pl"),
    ("bash", "read x < <(perl model.pl)\ndate", "model.pl"),
    ("bash", "IFS=,\nx=$(cd . && perl model.pl | tail -1)", "model.pl"),
    ("bash", "set -eo pipefail\necho $(perl model.pl | tail -1)", "model.pl"),
    ("bash", "x=$(cd . && perl model.pl)\ndate", "model.pl"),
    ("bash", "python fine.py $(python dies.py) | tee log", "killed by signal 9"),
    ("bash", 'if [ "$(python exits.py)" = 1 ]; then date; fi', "exits.py exited with 3"),
    ("bash", "(perl model.pl || exit 1)\ndate", "model.pl"),
    ("bash", "set -o pipefail\nx=$(perl model.pl | grep loss)\ndate", "model.pl"),
    ("bash", "echo 1 | while read x; do perl model.pl; done\ndate", "model.pl"),
    ("bash", "trap date ERR\necho $(perl model.pl)", "model.pl"),
    ("bash", "source inner.sh\ndate", "model.pl"),
    (
        "bash",
        "perl -e 'select $_, $_, $_, 0.2; exit 1' &\nkill -0 $!\nsleep 9 & kill $!\nwait",
        "wait",
    ),
]
SOUND = [
    "set -o pipefail\npython exits.py | grep -v x | tee log || true",
    "set -e\nlast=$(ls *.pt | tail -1)\nyes | head -1 | tee log",
    "grep x /dev/null | tee log\npython exits.py | tee log || true",
    "mkdir a && cd $_ && echo | tee log\nfalse | true",
    "python raises.py || echo again\nperl model.pl || true\ndate",
    "python exits.py\nif [ $? = 3 ]; then echo again; fi",
    "python exits.py x\n[ $?$_ = 3x ] || exit 1",
    "set -ux\npython raises.py\ntrue",
    "if python raises.py; then date; fi\ndate",
    "if ! python raises.py; then date; fi\nif python exits.py; then date; fi",
    "v=$(python raises.py) || v=0\nw=$(perl model.pl) || w=0\ndate",
    "if bash inner.sh; then date; fi\nbash inner.sh || echo no\ndate",
    "f() { perl model.pl; }\nf\n[ $? = 0 ] || echo no\nf || date\ndate",
    "perl model.pl | cat\n[ ${PIPESTATUS[0]} = 0 ] || echo no",
    "grep nothing model.pl\nLC_ALL=C diff model.pl inner.sh\nnvidia-smi-not-here\n[ -e x ]\ndate",
    "python fine.py\ngrep nothing model.pl | while read x; do date; done\ndate",
    'line="$(grep nothing model.pl)"\ndate',
    "python -c 'import not_installed'\ndate",
    "bash -c 'while :; do sleep 0.1; done' &\nkill $!\nwait $!\ndate",
    "perl model.pl & wait $! || date\nsleep 9 & kill $!\npython fine.py &\nwait",
    "set -eu\nwait\nwhile read x; do sleep $x & done < <(echo 0; exit 3)\nwait",
    "trap 'kill $p' USR1\nsleep 9 & p=$!\n(sleep 0.1; kill -USR1 $$) &\nwait\n[ $? -gt 128 ]",
    "trap date TERM\nsleep 9 & kill $!\n(sleep 0.3; touch end) &\nwait\n[ -e end ]",
    "trap 'job=seen' USR1\n(sleep 0.1; kill -USR1 $$; sleep 0.1) &\nwait\n[ $job = seen ]",
    "cp none here &\n[ -e none ] && date &\ntimeout 0.1 sleep 9 &\nwait",
    "sleep 600 >/dev/null & p=$!\ndisown\nsleep 0 &\n(sleep 0 & wait)\nwait\nkill $p",
    "notify-not-here <<< done\nmail-not-here <<END\ndone\nEND\ndate",
    "(cd . && grep x model.pl)\n(perl model.pl) || date\nmd5sum model.pl none\ndate",
    "trap 'echo bye' EXIT\nIFS=,\npython fine.py | cat\npython fine.py",
    "echo $(perl model.pl || echo 0) $(perl model.pl && echo 1) $(python raises.py && echo 1)",
    "echo $(grep nothing model.pl) $(readlink model.pl) $(command -v model.pl)",
    "if x=$(perl model.pl); then date; fi\nx=$(perl model.pl) || x=$(perl model.pl) || date",
    "x=$(perl model.pl); [ $? = 0 ] || date\ny=$(x=$(python raises.py))\n[ $? = 0 ] || date",
    "set -o pipefail\nx=$(perl model.pl | tail -1)\n[ $? = 0 ] || date",
    "bash -ec 'trap date EXIT; x=$(perl model.pl)' || date",
    "echo $(perl endless.pl | head -1) $(python endless.py | head -1)",
    "(cd . && perl model.pl) & p=$!\nsleep 0.1\nwait $p || date",
    "(cd . && perl model.pl) | cat\n[ ${PIPESTATUS[0]} = 0 ] || date",
    "( [ -f x ] && ./run.sh )\nx=$([ -f x ] && ./run.sh)\n( [ -f x ] && ./run.sh ) &\nwait",
    "mkfifo up\nperl server.pl & read < up\nkill %1\npython server.py & read < up\nkill $!\nwait",
    "mkfifo up\nperl server.pl & read < up\nkill -s TERM $!\nwait $!\ndate",
    "set -e\ntrap date EXIT\nx=$(trap -p EXIT)$(echo ' a'; exit 4) || x=$x$?\n"
    """[ "$x" = "trap -- 'date' EXIT a4" ]""",
    "python one.py | while read x; do [[ $x = 2 ]] && date; done\n"
    "x=$(python one.py | while read x; do ((n++)); done)\ndate",
    "echo $(awk 'END { exit 1 }' model.pl) $(sort none model.pl)\nsource settings.sh\ndate",
    f"set -eu\n. {sys.prefix}/bin/activate\ndeactivate",
]


@pytest.fixture
def scripts(campaign):
    campaign.write("fine.py", "")
    campaign.write("one.py", "print(1)")
    campaign.write("raises.py", "raise ValueError('no')")
    campaign.write("exits.py", "import sys; sys.exit(3)")
    campaign.write("dies.py", "import os, sys; sys.argv[1:] or os.kill(os.getpid(), 9)")
    campaign.write("model.pl", 'die "singular\\n"')
    campaign.write("endless.pl", 'print "1\\n" while 1')
    campaign.write("endless.py", "while True: print(1)")
    campaign.write("server.pl", '$SIG{TERM} = sub { exit 1 }; open F, ">up"; close F; sleep 9')
    campaign.write(
        "server.py",
        "import signal, sys, time\nsignal.signal(15, lambda *_: sys.exit(1))\n"
        "open('up', 'w').close()\ntime.sleep(9)",
    )
    campaign.write("inner.sh", "perl model.pl")
    campaign.write("settings.sh", '[ -n "$BIG" ] && WIDTH=64')
    return {"code": ["raises.py", "model.pl"]}


@pytest.mark.parametrize(("shell", "script", "said"), CRASHES)
def test_a_crash_that_a_script_hides_is_a_failure(campaign, scripts, shell, script, said):
    campaign.write("job", script)
    status, log = train(campaign, command=[shell, "job"], **scripts)
    assert status == 1 and said in log.partition("From ")[0], log


@pytest.mark.parametrize("script", SOUND)
def test_a_failure_that_is_tested_or_ran_no_code_of_the_users_is_none(campaign, scripts, script):
    campaign.write("job", script)
    finished(campaign, command="bash job", **scripts)


def test_a_crash_is_tried_again_until_it_is_accepted(campaign, scripts):
    campaign.write("job", "#!/bin/sh\necho 'a\\tb' {1,2}\nperl model.pl\ndate").chmod(0o755)
    for _ in range(2):
        status, log = train(campaign, command="./job")
        assert status == 1 and "accept: [crashed-step]" in log
    lineage = finished(campaign, command="./job", accept=["crashed-step"])
    assert lineage["accepted"] == ["crashed-step"]
    assert len(list(campaign.folders("s")[0].glob("trials/t00/*.log"))) == 2


ORDINARY = r"""
echo "a\nb" 'c\td' {1,2}
echo -n "loss: "; echo 1
echo "one\c"; echo
GROUPS=4 SECONDS=7 RANDOM=3; sleep 0; echo $GROUPS $SECONDS $RANDOM
f() { local x="$1"; echo "$x" $#; }; f "a b" c
IFS=,; set -- 1 2; echo "$*" "$@"; unset IFS
false; echo $? | cat
alias hello='echo hello'
hello
x=$(set -e; false; echo on); echo "[$x]" $((7 / 2))
trap 'echo bye $?' EXIT
sleep 9 & sleep 0.1; kill $!
(sleep 0.3; echo late) &
wait
printf '%s\n' "$(echo 'x\\y')" | while read -r line; do echo "$line"; done
"""


OWN_TRAPS = """
trap 'echo failed' ERR
step() { false; echo "$1"; }
step "[$(grep x /dev/null)]"
tidy() { trap 'echo tidied' RETURN; step first; echo second; }
tidy
"""


@pytest.mark.parametrize(
    ("shell", "text"), [("sh", ORDINARY), ("bash", OWN_TRAPS), ("bash", f"set -uE{OWN_TRAPS}")]
)
def test_a_script_prints_what_its_shell_prints(campaign, shell, text):
    script = campaign.write("job", text)
    finished(campaign, command=[shell, "job"])
    [log] = campaign.folders("s")[0].glob("trials/t00/*.log")
    assert log.read_text() == subprocess.check_output([shell, script], text=True)
