"""Makes a stand-in in a temporary folder, and prints the shell lines that lead to it."""

import shlex
import tempfile
from pathlib import Path

from tests.lsf.stand_in import StandIn

# The stand-in keeps its bytecode two folders up.
stand_in = StandIn(Path(tempfile.mkdtemp(prefix="firnline-lsf-")) / "site/state")
for name, value in stand_in.environment.items():
    print(f"export {name}={shlex.quote(value)}")
