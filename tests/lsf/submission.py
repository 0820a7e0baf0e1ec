"""How the stand-in's `bsub` reads a request, and what it refuses."""

import os
import re
import sys

VALUED = ("-J", "-q", "-P", "-n", "-R", "-M", "-W", "-o", "-oo", "-e", "-eo", "-gpu", "-cwd")
VALUED += ("-env", "-wa", "-wt", "-G", "-m", "-app", "-sla", "-u", "-g", "-E", "-Jd")
FLAGS = ("-x", "-r", "-rn", "-H", "-N", "-B")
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
    if "[" in last("-J", ""):
        raise Refusal("Bad job name")
    clock = re.fullmatch(r"(?:(\d+):)?(\d+)", last("-W", "0"))
    if not clock:
        raise Refusal("Bad RUNLIMIT specification")
    requirement = " ".join(options.get("-R", []))
    hosts = place(tasks, requirement, site["hosts"])
    scale = hosts[0][1] if hosts and site["per_task"] else 1
    reserved = 0
    if memory := re.search(r"rusage\[[^\]]*?\bmem=([^\]:,]*)", requirement):
        reserved = scale * kilobytes(memory[1], site["unit"] or "MB", "Error in rusage section")
    gpus = re.search(r"num=(\d+)(/host)?", last("-gpu", ""))
    return {
        "arguments": arguments,
        "script": script,
        "name": last("-J", script),
        "queue": queue,
        "default_queue": "-q" not in options,
        "project": last("-P", "default"),
        "hosts": hosts,
        "gpus": int(gpus[1]) * (1 if gpus[2] else scale) if gpus else 0,
        "minutes": int(clock[1] or 0) * 60 + int(clock[2]),
        "limit_kb": kilobytes(last("-M", "0"), site["unit"] or "KB", "Bad MEMLIMIT specification"),
        "reserved_kb": reserved,
        "output": last("-oo") or last("-o"),
        "output_mode": "w" if "-oo" in options else "a",
        "cwd": last("-cwd", os.getcwd()),
        "environment": dict(os.environ),
        "state": "PSUSP" if "-H" in options or hosts is None else "PEND",
    }
