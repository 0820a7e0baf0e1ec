"""Running the user's code under watch, so that none of it comes from outside the frozen copy."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from firnline.code.dependencies.mentions import variables_in
from firnline.code.dependencies.shared_outputs import OUTPUTS
from firnline.code.freezing.frozen import FrozenCode
from firnline.code.freezing.shell import BOOT_VARIABLE
from firnline.code.watching import compiling, watch
from firnline.code.watching.packages import PackageChanged
from firnline.core.records.sources import portable

Event = dict[str, Any]

_WATCHING = Path(watch.__file__).parent


@contextmanager
def overseen(
    file: Path,
    code: FrozenCode,
    campaign: Path,
    work: Path,
    inputs: Iterable[str],
    events: list[Event],
    more_orders: dict[str, Any],
) -> Iterator[dict[str, Any]]:
    """What is reported to `file` is added to `events` after the block. The caller removes it.

    `more_orders` holds at least the result's `folder`, the `writer` of its files, and the entry's
    `settings` as text. The block is given all the orders.
    """
    orders = {
        "campaign": str(campaign),
        "frozen": str(code.user_folder),
        "import_path": code.import_path,
        "work": str(work),
        "own": [str(code.path.parents[1]), str(_WATCHING.parents[1])],
        "inputs": [os.path.normpath(campaign / entry) for entry in inputs],
        "start": time.time() - 0.02,  # File times are coarse.
        "outputs": str(code.path.parents[1] / OUTPUTS),
        "mentioned": variables_in(str(code.user_folder), more_orders["settings"]),
        "source": "",
        "sealed": [],
        "copies": [],
        "writable": [],
        "optimizers": None,
    }
    orders |= more_orders
    file.write_text(json.dumps(orders) + "\n")
    boot = str(_WATCHING / "boot")
    path = os.pathsep.join(filter(None, [boot, os.environ.get("PYTHONPATH")]))
    variables = {watch.VARIABLE: str(file), BOOT_VARIABLE: boot, "PYTHONPATH": path}
    variables[compiling.VARIABLE] = compiling.forbidding()
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    watch.begin(str(file))
    try:
        with suppress(watch.UnfrozenCode, PackageChanged):  # It has been reported.
            yield orders
    finally:
        watch.end()
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        events += read_events(file)


def read_orders(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes().partition(b"\n")[0]))


def read_events(file: Path) -> list[Event]:
    events = []
    for line in file.read_bytes().splitlines()[1:] if file.exists() else ():
        with suppress(ValueError):  # Its process was killed as it wrote.
            events.append(json.loads(line))
    return events


def unfrozen_code(
    events: list[Event], campaign: Path, *, has_pythonpath: bool = True
) -> str | None:
    """Why the code was stopped, if it was, with the setting to add."""
    for event in events:
        if event["kind"] != "unfrozen":
            continue
        path, module = Path(event["path"]), event["module"]
        if event["is_edited"]:
            return f"{path} is run by its full path, and was edited after the launch"
        if module and has_pythonpath:
            depth = module.count(".") + (path.stem == "__init__")
            fix = f"pythonpath: [{portable(str(path.parents[depth]), campaign)}]"
        else:
            fix = f"code: [{portable(str(path), campaign)}]"
        return f"{path} is neither frozen nor installed, so it was not run. Add `{fix}`"
    return None
