"""What keeping the present environment costs: python -m tests.benchmarks.environments

In CPU time, against `cp -al`. It works on a copy by hard links, beside the environment.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from firnline.code.freezing.kept_environment import keep


def cpu_seconds(act):
    before = sum(os.times()[:4])
    act()
    return sum(os.times()[:4]) - before


def main():
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(sys.prefix).parent) as name:
        environment, results = Path(name, "venv"), Path(name, "results")
        plain = cpu_seconds(lambda: subprocess.check_call(["cp", "-al", sys.prefix, environment]))
        first, again = (cpu_seconds(lambda: keep(environment, results)) for _ in range(2))
        paths = list(keep(environment, results).rglob("*"))
        own = [path.lstat() for path in paths if path.is_dir() or path.lstat().st_nlink == 1]
    megabytes = sum(status.st_blocks for status in own) * 512 / 1e6
    print(f"{len(paths):,} files and folders: {len(own):,} new inodes, {megabytes:.0f} MB")
    print(f"the first launch: {first:.2f} s, {first / plain:.1f} times `cp -al`")
    print(f"each later launch: {again:.2f} s, {again / plain:.2f} times `cp -al`")


if __name__ == "__main__":
    main()
