"""bsub, bjobs, bkill, bhist, bparams and blaunch, as far as IBM's documentation describes them."""

import json
import os
import sys
import time

from state import FINISHED, Store, gpus_on
from submission import Refusal, read_request

RESET = "Failed in an LSF library call: Failed in sending/receiving a message: Connection reset"


def complain(text):
    print(text, file=sys.stderr, flush=True)


def hang(text):
    while True:
        complain(text)
        time.sleep(1)


def bsub(store, arguments, fault):
    site = store.site()
    try:
        request = read_request(arguments, site)
    except Refusal as refusal:
        complain(f"{refusal}. Job not submitted.")
        return 255
    while (limit := store.site()["pending_limit"]) is not None:
        if sum(job["state"] == "PEND" for job in store.jobs()) + len(request["indices"]) <= limit:
            break
        complain("User <tester>: Pending job threshold reached. Retrying in 60 seconds...")
        time.sleep(0.3)
    with store:
        job = store.add(request | ({"state": "DONE", "exit": 0} if fault == "skip" else {}))
        store.dispatch()
    if fault == "accept-then-hang":
        hang("LSF is processing your request. Please wait...")
    if fault == "accept-then-fail":
        complain(f"{RESET} by peer. Job not submitted.")
        return 255
    if "BSUB_QUIET" not in os.environ:
        default = "default " * job["default_queue"]
        print(f"Job <{job['array']}> is submitted to {default}queue <{job['queue']}>.")
    return 0


def split(arguments, valued):
    options, ids, words = {}, [], iter(arguments)
    for word in words:
        if word.startswith("-"):
            options[word] = next(words) if word in valued else True
        else:
            ids.append(word)
    return options, ids


def bjobs(store, arguments, fault):
    options, ids = split(arguments, ("-o", "-J", "-u", "-q"))
    if "-json" in options and ("-o" not in options or "-noheader" in options):
        complain("bjobs: -json needs -o, and cannot be used with -noheader")
        return 255
    known = {}
    with store:
        for job in store.jobs():
            if job["lag"]:
                store.update(job["serial"], lag=job["lag"] - 1)
            elif not job["forgotten"]:
                known[job["id"]] = job
    if not ids:
        pattern = options.get("-J", "*")
        ids = [
            id
            for id, job in known.items()
            if ("-a" in options or job["state"] not in FINISHED)
            and (
                job["name"] == pattern
                or (pattern[-1] == "*" and job["name"].startswith(pattern[:-1]))
            )
        ]
    elements = {}
    for id, job in known.items():
        elements.setdefault(job["array"], []).append(id)
    ids = [each for id in ids for each in elements.get(id, [id])]
    if "-p" in options:
        print("JOBID   USER    STAT  QUEUE      FROM_HOST   JOB_NAME   SUBMIT_TIME")
        for job in filter(None, map(known.get, ids)):
            print(f"{job['array']} tester PEND {job['queue']} login {job['name']} Jan  1 00:00")
            print(" Job slot limit reached: 3 hosts;\n Not enough memory: 1 host;")
        return 0
    fields, _, delimiter = options.get("-o", "jobid stat queue job_name").partition("delimiter=")
    names, rows = fields.upper().split(), []
    for id in ids:
        if job := known.get(id):
            values = {
                "JOBID": job["array"],
                "STAT": job["shown"] or job["state"],
                "JOB_NAME": job["name"],
            }
            values |= {"QUEUE": job["queue"], "EXIT_CODE": str(job["exit"] or "")}
            rows.append({name: values[name] for name in names})
        else:
            rows.append({"JOBID": id, "ERROR": f"Job <{id}> is not found"})
    if "-json" in options:
        text = json.dumps({"COMMAND": "bjobs", "JOBS": len(rows), "RECORDS": rows}, indent=2)
        print(text[: len(text) // 2] if fault == "truncate" else text)
    elif not rows:
        complain("No job found" if "-a" in options else "No unfinished job found")
    else:
        delimiter = delimiter.strip("'\"") or " "
        if "-noheader" not in options:
            print(delimiter.join(names))
        for row in rows:
            complain(row["ERROR"]) if "ERROR" in row else print(delimiter.join(row.values()))
    return 255 if any("ERROR" in row for row in rows) else 0


def bkill(store, arguments, fault):
    status = 0
    with store:
        known = {job["id"]: job for job in store.jobs() if not job["forgotten"]}
        options, ids = split(arguments, ("-s",))
        whole = [[k for k, job in known.items() if job["array"] == id] or [id] for id in ids]
        for id in (each for group in whole for each in group):
            if id not in known or known[id]["state"] in FINISHED:
                why = "Job has already finished" if id in known else "No matching job found"
                complain(f"Job <{id}>: {why}")
                status = 255
            else:
                store.end(
                    known[id]["serial"], "TERM_BUCKET_KILL" if "-b" in options else "TERM_OWNER"
                )
                if "-b" in options and known[id]["state"] != "RUN":
                    store.update(known[id]["serial"], forgotten=True)
                print(f"Job <{id}> is being terminated")
        store.dispatch()
    return status


def bhist(store, arguments, fault):
    options, ids = split(arguments, ("-n",))
    jobs = [job for job in store.jobs() if job["id"] in ids and not job["no_history"]]
    if options.get("-n") != "0":  # The current event file has lost what bjobs has lost.
        jobs = [job for job in jobs if not job["forgotten"]]
    if not jobs:
        complain("No matching job found")
        return 255
    for job in jobs:
        stamp = time.strftime("%a %b %d %H:%M:%S")
        command = job["script"].replace("\n", ";")
        lines = [
            f"Job <{job['id']}>, Job Name <{job['name']}>, User <tester>, Command <{command}>",
            f"{stamp}: Submitted from host <login>, to Queue <{job['queue']}>;",
        ]
        if job["state"] == "DONE":
            lines.append(f"{stamp}: Done successfully. The CPU time used is 1.0 seconds;")
        elif job["state"] == "EXIT":
            how = f" with exit code {job['exit']}" if job["exit"] else ""
            how = " by signal 9" if job["reason"] == "crash" else how
            lines.append(f"{stamp}: Exited{how}. The CPU time used is 1.0 seconds;")
            if job["reason"] not in (None, "crash"):
                lines.append(f"{stamp}: Completed <exit>; {job['reason']}: job killed;")
        for line in lines:  # Long lines wrap in the middle of a word.
            rest = [line[start : start + 28] for start in range(49, len(line), 28)]
            print(f"\n{' ' * 21}".join([line[:49], *rest]))
        print("-" * 78)
    return 0


def bparams(store, arguments, fault):
    site = store.site()
    print("lsb.params configuration at Thu Jan  1 00:00:00\n\tDEFAULT_QUEUE = normal")
    print(f"\tMAX_JOB_ARRAY_SIZE = {site['max_array']}")
    print(f"\tRESOURCE_RESERVE_PER_TASK = {'Y' if site['per_task'] else 'N'}")
    return 0


def blaunch(store, arguments, fault):
    import subprocess

    serial = os.environ.get("LSF_STAND_IN_SERIAL")
    if serial is None:
        complain("blaunch: not in an LSF job")
        return 255
    job = store.job(serial)
    hosts = [host for host, count in job["hosts"] for _ in range(count)]
    granted = set(hosts)
    while arguments[0] in ("-n", "-z"):
        if arguments.pop(0) == "-z":
            hosts = arguments.pop(0).split()
    if not granted.issuperset(hosts):
        complain(f"blaunch: {hosts} are not all allocated to the job")
        return 255
    if set(hosts) & set(store.site()["silent_hosts"]):
        hang("blaunch: waiting for the remote host")
    tasks = []
    for host in hosts:
        # As on another machine, a task shares neither session nor fate with its blaunch.
        environment = store.environment(job) | {
            k: v for k, v in os.environ.items() if k.startswith(("LS", "CUDA"))
        }
        environment["LSF_STAND_IN_HOST"] = host
        if job["gpus"] and store.site()["remote_gpus"] == "own":
            environment["CUDA_VISIBLE_DEVICES"] = gpus_on(host, job)
        with store:
            tasks.append(
                subprocess.Popen(
                    " ".join([os.environ.get("LSF_STAND_IN_ENTER", ""), *arguments]),
                    shell=True,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    start_new_session=True,
                )
            )
            store.update(serial, sessions=[*store.job(serial)["sessions"], tasks[-1].pid])
    return max(abs(task.wait()) for task in tasks)


def main(command, arguments):
    with Store() as store:
        store.note_call(command, arguments)
        site, fault = store.site(), None
        if site["faults"].get(command):
            fault = site["faults"][command].pop(0)
            store.write("site", site)
    if site["noise"] and command != "blaunch":
        complain("LSF daemon (LIM) not responding ... still trying")
        print("Notice: Job <1> of {every} project is charged to the default account.")
    if command != "blaunch" and "hang" in (fault, site["down"]):
        hang("LSF is down. Please wait...")
    if command != "blaunch" and (site["down"] or fault == "fail"):
        complain(f"{RESET} by peer." + " Job not submitted." * (command == "bsub"))
        return 255
    if fault and fault.startswith("say:"):
        complain(fault[4:])
        return 255
    return globals()[command](store, arguments, fault)
