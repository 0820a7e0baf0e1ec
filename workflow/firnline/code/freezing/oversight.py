"""Running the user's code under watch, so that none of it comes from outside the frozen copy."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from firnline.code.freezing.frozen import FrozenCode
from firnline.code.freezing.shell import BOOT_VARIABLE
from firnline.code.watching import watch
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
    more_orders: dict[str, Any] | None = None,
) -> Iterator[None]:
    """`file` lasts as long as the block. What was reported to it is then added to `events`."""
    orders = {
        "campaign": str(campaign),
        "frozen": str(code.user_folder),
        "import_path": code.import_path,
        "work": str(work),
        "own": [str(code.path.parents[1]), str(_WATCHING.parents[1])],
        "inputs": [os.path.normpath(campaign / entry) for entry in inputs],
        "start": time.time() - 0.02,  # File times are coarse.
        "source": "",
        "sealed": [],
        "copies": [],
        "writable": [],
        "optimizers": None,
    }
    file.write_text(json.dumps(orders | (more_orders or {})) + "\n")
    boot = str(_WATCHING / "boot")
    path = os.pathsep.join(filter(None, [boot, os.environ.get("PYTHONPATH")]))
    variables = {watch.VARIABLE: str(file), BOOT_VARIABLE: boot, "PYTHONPATH": path}
    variables["PYTHONDONTWRITEBYTECODE"] = "1"
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    watch.begin(str(file))
    try:
        with suppress(watch.UnfrozenCode):  # It has been reported.
            yield
    finally:
        watch.end()
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        events += read_events(file)
        file.unlink(missing_ok=True)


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


def live_file_warnings(events: list[Event]) -> Iterator[str]:
    for event in events:
        if event["kind"] == "live":
            yield (
                f"{event['path']} was opened in the live campaign folder, so no record tells what "
                f"it held. If it is read, add `inputs: [{event['path']}]`."
            )
        elif event["kind"] == "missing":
            path = event["path"]
            is_settings = path.endswith((".yaml", ".yml", ".toml", ".ini", ".cfg", ".nml"))
            fix = f"code: [{path}]" if is_settings else f"inputs: [{path.partition('/')[0]}]"
            yield (
                f"{path} was looked for in the working folder, which holds only frozen code and "
                f"inputs. If it is needed, add `{fix}`."
            )
        elif event["kind"] == "left":
            yield (
                f"{event['path']} was looked for beside the frozen copy of a library, which lacks "
                f"it. If it is needed, add `code: [{event['path']}]`."
            )
