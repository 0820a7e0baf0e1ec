"""Runs one job of the stand-in, enforces its limits and writes LSF's report."""

import os
import signal
import subprocess
import sys
import time

from locks import local_locks
from state import Store, gpus_on, processes, send

EXPLANATIONS = {
    "TERM_OWNER": "job killed by owner",
    "TERM_ADMIN": "job killed by root or an administrator",
    "TERM_MEMLIMIT": "job killed after reaching LSF memory usage limit",
    "TERM_RUNLIMIT": "job killed after reaching LSF run time limit",
    "TERM_BUCKET_KILL": "job killed with bkill -b",
    "TERM_SWAP": "job killed after reaching LSF swap usage limit",
    "TERM_CPULIMIT": "job killed after reaching LSF CPU usage limit",
    "TERM_PREEMPT": "job killed after preemption",
}


def launch(store, job):
    script = f"{store.folder}/spool/{job['serial']}"
    with open(script, "w", errors="surrogateescape") as file:
        file.write(job["script"])
    slots = [host for host, count in job["hosts"] for _ in range(count)]
    with open(f"{script}.hosts", "w") as file:
        file.writelines(f"{host}\n" for host in slots)
    environment = store.environment(job) | {
        "LSB_JOBID": job["array"],
        "LSB_JOBNAME": job["name"],
        "LSB_JOBINDEX": str(job["index"]),
        "LSB_QUEUE": job["queue"],
        "LSB_HOSTS": " ".join(slots),
        "LSB_MCPU_HOSTS": "".join(f"{host} {count} " for host, count in job["hosts"]),
        "LSB_DJOB_HOSTFILE": f"{script}.hosts",
        "LSF_STAND_IN_SERIAL": str(job["serial"]),
    }
    if job["gpus"]:
        environment["CUDA_VISIBLE_DEVICES"] = gpus_on(slots[0], job)
        if store.site()["remote_gpus"] == "tasks":
            for task, host in enumerate(slots, 1):
                environment[f"CUDA_VISIBLE_DEVICES{task}"] = gpus_on(host, job)
    if kinds := store.site()["local_locks"]:
        variables = local_locks(*kinds)
        paths = filter(None, [environment.get("PYTHONPATH"), variables["PYTHONPATH"]])
        environment |= variables | {"PYTHONPATH": os.pathsep.join(paths)}
    first = job["script"].partition("\n")[0]
    shell = first[2:].split() if first.startswith("#!") else ["/bin/sh"]
    with open(f"{script}.out", "w") as output:
        return subprocess.Popen(
            [*shell, script],
            env=environment,
            cwd=job["cwd"] if os.path.isdir(job["cwd"]) else "/tmp",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def signals_for(reason):
    if reason == "crash":
        return [signal.SIGKILL]
    if reason == "TERM_RUNLIMIT":
        return [signal.SIGUSR2, signal.SIGKILL]
    return [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]


def watch(store, serial, process):
    site, began, peak = store.site(), time.monotonic(), 0
    remaining, next_signal = None, 0.0
    while True:
        try:
            return process.wait(0.2), peak
        except subprocess.TimeoutExpired:
            job = store.job(serial)
        reason = job["reason"]
        if job["limit_kb"]:
            peak = max(peak, sum(processes(job["sessions"]).values()))
            reason = reason or ("TERM_MEMLIMIT" if peak > job["limit_kb"] else None)
        if job["minutes"] and time.monotonic() - began > job["minutes"] * site["minute"]:
            reason = reason or "TERM_RUNLIMIT"
        if reason and remaining is None:
            remaining = signals_for(reason)
            with store:
                store.update(serial, reason=reason)
        if remaining and time.monotonic() >= next_signal:
            send(job["sessions"], remaining.pop(0))
            next_signal = time.monotonic() + site["kill_interval"]


def report(store, job, status, peak):
    lines = ["Sender: LSF System <lsfadmin@stand-in>"]
    lines += [f"Subject: Job {job['id']}: <{job['name']}> in cluster <stand-in>", "-" * 60]
    lines += ["# LSBATCH: User input", job["script"], "-" * 60, ""]
    if job["reason"] in EXPLANATIONS:
        lines.append(f"{job['reason']}: {EXPLANATIONS[job['reason']]}.")
    lines.append(f"Exited with exit code {status}." if status else "Successfully completed.")
    lines += ["", "Resource usage summary:", f"    Max Memory :    {peak // 1024} MB", ""]
    with open(f"{store.folder}/spool/{job['serial']}.out", errors="replace") as output:
        lines += ["The output (if any) follows:", "", output.read()]
    path = os.path.join(job["cwd"], job["output"])
    try:
        with open(path, job["output_mode"], errors="surrogateescape") as file:
            file.write("\n".join(lines))
    except OSError:
        pass  # LSF would send mail instead.


def main(serial):
    store = Store()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job never inherits SIG_IGN.
    with store:
        process = launch(store, store.job(serial))
        store.update(serial, sessions=[process.pid])
    status, peak = watch(store, serial, process)
    status = 128 - status if status < 0 else status
    job = store.job(serial)
    if job["reason"] == "TERM_MEMLIMIT":
        status = 1  # As seen on a real site: the code does not give the cause.
    if job["output"] and store.site()["reports"] and job["reason"] != "crash":
        report(store, job, status, peak)
    with store:
        if job["requeue"]:
            store.update(serial, state="PEND", reason=None, requeue=False)
        else:
            store.update(serial, state="EXIT" if status else "DONE", exit=status, ended=time.time())
        store.dispatch()


if __name__ == "__main__":
    main(int(sys.argv[1]))
