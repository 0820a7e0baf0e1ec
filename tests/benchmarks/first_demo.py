"""From a clean clone to the demo's scores: python -m tests.benchmarks.first_demo [COMMIT]

`make demo` runs in a clone of an earlier commit, and then in one of HEAD. Each starts with empty
caches of packages. The time on the clock counts, so run it on an idle machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
LIMIT = 0.5


def seconds(commit, folder):
    clone = folder / "firnline"
    subprocess.run(["git", "clone", "--quiet", REPOSITORY, clone], check=True)
    subprocess.run(["git", "checkout", "--quiet", commit], cwd=clone, check=True)
    caches = {"PIP_CACHE_DIR": str(folder / "pip"), "UV_CACHE_DIR": str(folder / "uv")}
    start = time.monotonic()
    made = subprocess.run(
        ["make", "demo"], cwd=clone, env=os.environ | caches, capture_output=True, text=True
    )
    assert made.returncode == 0, made.stdout + made.stderr
    return time.monotonic() - start


def main(scratch, earlier="141421b"):
    before, now = seconds(earlier, scratch / "earlier"), seconds("HEAD", scratch / "head")
    print(f"{now:.0f} s against {before:.0f} s at {earlier}: {now / before:.2f} (at most {LIMIT})")
    return now > LIMIT * before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), *sys.argv[1:]))
