"""How the stand-in's `bsub` reads a request, and what it refuses."""

import os
import re
import sys

VALUED = ("-J", "-q", "-P", "-n", "-R", "-M", "-W", "-o", "-oo", "-e", "-eo", "-gpu", "-cwd")
VALUED += ("-env", "-wa", "-wt", "-G", "-m", "-app", "-sla", "-u", "-g", "-E", "-Jd", "-w", "-b")
FLAGS = ("-x", "-r", "-rn", "-H", "-N", "-B", "-hl")
KILOBYTES = {"K": 1, "M": 1 << 10, "G": 1 << 20, "T": 1 << 30}


class Refusal(Exception):
    pass


def read_options(words):
    options, words = {}, list(words)
    while words and words[0].startswith("-"):
        option = words.pop(0)
        if option not in FLAGS and (option not in VALUED or not words):
            raise Refusal(f"{option}: Illegal option")
        options.setdefault(option, []).append(words.pop(0) if option in VALUED else True)
    return options, words


def kilobytes(text, unit, complaint):
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(?:([KMGT])B?)?!?", text)
    if not match:
        raise Refusal(complaint)
    return float(match[1]) * KILOBYTES[match[2] or unit[0]]


def place(tasks, requirement, hosts):
    """Without a span, tasks are scattered. None if the job can never start."""
    per_host = 1 if tasks <= len(hosts) else -(-tasks // len(hosts))
    if "span[hosts=1]" in requirement:
        per_host = tasks
    elif tile := re.search(r"span\[ptile=(\d+)\]", requirement):
        per_host = int(tile[1])
    counts = [min(per_host, tasks - done) for done in range(0, tasks, per_host)]
    if per_host > tasks or len(counts) > len(hosts):
        return None
    return list(zip(hosts, counts, strict=False))


def reservations(requirement):
    """For each alternative of `rusage`, each resource's amount and the minutes it is kept for."""
    alternatives = []
    for body in "||".join(re.findall(r"rusage\[([^\]]*)\]", requirement)).split("||"):
        alternatives.append({})
        for group in filter(str.strip, body.split(",")):
            terms = dict(term.strip().split("=") for term in group.split(":"))
            duration, _ = terms.pop("duration", None), terms.pop("decay", None)
            if set(terms) & set(alternatives[-1]):
                raise Refusal("Error in rusage section")
            alternatives[-1] |= {name: (amount, duration) for name, amount in terms.items()}
    return alternatives


def esub(rules, options, requirement):
    """A site's hook."""
    name = options.get("-J", [""])[-1]
    memory = [re.search(r"select\[\(*mem>", requirement), "mem=" in requirement, "-M" in options]
    complaints = {
        "memory": any(memory) and not all(memory) and "Give select[mem>N], rusage[mem=N] and -M",
        "name": len(name) > 40 and "A job's name may have 40 characters",
        "project": "-P" not in options and "Every job must name its project",
        "no arrays": "[" in name and "Job arrays are not allowed here",
        "no dependencies": "-w" in options and "Dependencies are not allowed here",
    }
    for rule in rules:
        if complaints[rule]:
            raise Refusal(f"{complaints[rule]}.\nRequest aborted by esub")


def read_request(arguments, site):
    options, command = read_options(arguments)
    script = " ".join(command)
    if len(script) > 4094:
        raise Refusal("Command too long")
    if not command:
        script = os.fsdecode(sys.stdin.buffer.read())
        for line in script.splitlines():
            if line.startswith("#BSUB"):
                options = read_options(line.split()[1:])[0] | options
    if not script.strip():
        raise Refusal("No command is specified")

    def last(option, default=None):
        return options.get(option, [default])[-1]

    queue, tasks = last("-q", site["queues"][0]), int(last("-n", "1").split(",")[0])
    if queue not in site["queues"]:
        raise Refusal(f"{queue}: No such queue")
    if tasks > site["max_tasks"]:
        raise Refusal("Too many processors requested")
    named = re.fullmatch(r"([^\[]*)(?:\[1-(\d+)\])?", last("-J", "job"))
    if not named:
        raise Refusal("Bad job name")
    if int(named[2] or 0) > site["max_array"]:
        raise Refusal("Job array index too large")
    if "LSF_STAND_IN_SERIAL" in os.environ and not site["nodes_submit"]:
        raise Refusal("Request from non-LSF host rejected")
    after = re.fullmatch(r"ended\((\d+)\)|", last("-w", ""))
    if not after:
        raise Refusal("Dependency condition syntax error")
    if not re.fullmatch(r"(\d\d:\d\d)?", last("-b", "")):
        raise Refusal("Bad time specification")
    clock = re.fullmatch(r"(?:(\d+):)?(\d+)", last("-W", "0"))
    if not clock:
        raise Refusal("Bad RUNLIMIT specification")
    requirement = " ".join(options.get("-R", []))
    esub(site["esub"], options, requirement)
    hosts = place(tasks, requirement, site["hosts"])
    scale = hosts[0][1] if hosts and site["per_task"] else 1
    reserved = 0
    if memory := re.search(r"rusage\[[^\]]*?\bmem=([^\]:,]*)", requirement):
        reserved = scale * kilobytes(memory[1], site["unit"] or "MB", "Error in rusage section")
    gpus = re.search(r"num=(\d+)(/host)?", last("-gpu", ""))
    limit = kilobytes(last("-M", "0"), site["unit"] or "KB", "Bad MEMLIMIT specification")
    if hosts and site["cgroups"] and "-hl" not in options:
        limit *= hosts[0][1]
    return {
        "arguments": arguments,
        "script": script,
        "name": site["prefix"] + named[1] if "-J" in options else script,
        "indices": range(1, int(named[2]) + 1) if named[2] else [0],
        "after": after[1],
        "begin": last("-b"),  # That time never comes: a test starts such a job itself.
        "reservations": reservations(requirement),
        "queue": queue,
        "default_queue": "-q" not in options,
        "project": last("-P", "default"),
        "hosts": hosts,
        "gpus": int(gpus[1]) * (1 if gpus[2] else scale) if gpus else 0,
        "minutes": int(clock[1] or 0) * 60 + int(clock[2]),
        "limit_kb": limit,
        "reserved_kb": reserved,
        "output": last("-oo") or last("-o"),
        "output_mode": "w" if "-oo" in options else "a",
        "cwd": last("-cwd", os.getcwd()),
        "environment": dict(os.environ),
        "state": "PSUSP" if "-H" in options or hosts is None else "PEND",
    }
