"""Reading what earlier releases stored. No other module knows how they differed."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from firnline.core.checksums import digest
from firnline.core.errors import FirnlineError
from firnline.core.files import read_json

MAIN_INPUT = {"windows": "dataset", "sweeps": "windows"}
"""The only input that a plan of 3130479 has. It has a place of its own in a key's hash."""

CALLS_FOLDER = r"/firnline/(?:train/)?calls/"
"""A pattern for where a frozen library has the code that calls a trainer."""

MOVED_MODULES = {
    "firnline.errors": "firnline.core.errors",
    "firnline.training.trial": "firnline.train.calls.trial",
    "firnline.calls": "firnline.train.calls",
    "firnline.rl": "firnline.train.rl",
    "firnline.store": "firnline.data.store",
    "firnline.trainers": "firnline.train.builtin",
    "firnline.training": "firnline.train.runs",
    "firnline.windows": "firnline.data.windows",
}
"""Where the modules and packages are now that pickles in users' checkpoints may name."""

_BUILT_IN_FILE = re.compile(r"firnline/(rl|trainers)/\w+\.py")


class Hashing(NamedTuple):
    """How 3130479 and 141421b hashed a key: always with version 1, and with these as well."""

    built_in: tuple[tuple[str, str], ...]
    """The fingerprints of a built-in trainer's files."""
    corrections: tuple[str, ...]
    """141421b added the last of them to the hash where it made a misread dataset again."""

    def identities(
        self, hashed_with: Callable[[int, dict[str, str]], str], fingerprints: dict[str, str]
    ) -> list[str]:
        """What such a release may have stored for the same settings, code and inputs."""
        identity = hashed_with(1, fingerprints | dict(self.built_in))
        return [identity, *(digest([identity, name]) for name in self.corrections[-1:])]


def hashing_of(extra_fields: dict[str, Any]) -> Hashing | None:
    """Of a translated plan. None if it is hashed as today."""
    if "built_in" not in extra_fields:
        return None
    corrections = extra_fields.get("corrections", [])
    return Hashing(tuple(extra_fields["built_in"].items()), tuple(corrections))


def translated_plan(fields: dict[str, Any]) -> dict[str, Any]:
    """A plan.json in today's terms. Only 3130479 and 141421b wrote `upstream`."""
    if "upstream" not in fields:
        return fields
    plan = dict(fields)
    if upstream := plan.pop("upstream"):
        plan.setdefault("inputs", {MAIN_INPUT[plan["stage"]]: {"folder": upstream}})
    # What 141421b listed as `corrections` are the changes of version 2.
    if plan.get("corrections"):
        plan["version"] = 2
    own = dict(plan["code"].get("fingerprints", {}))
    built_in = {name: own.pop(name) for name in list(own) if _BUILT_IN_FILE.fullmatch(name)}
    return plan | {"built_in": built_in, "code": plan["code"] | {"fingerprints": own}}


def flaw_of(run: Path, extra_fields: dict[str, Any]) -> str | None:
    """What went wrong in a run of 141421b, where only its ledger can tell, and so no version.

    A rate such as `torch.tensor([0.1])` was neither recorded nor kept when a state was loaded.
    """
    if "reapply" not in extra_fields.get("corrections", []):
        return None
    with suppress(FirnlineError, OSError, ValueError):  # `verify` reports damaged records.
        calls = map(read_json, sorted(run.glob("ledger/*.json"), reverse=True))
        last: dict[str, Any] = next((call for call in calls if call["status"] == "ok"), {})
        if not last.get("params"):
            return None
        for optimizer in last.get("optimizers", []):
            has_rate = all("lr" in group for group in optimizer["built"])
            # Adafactor can do without a rate.
            if optimizer["loaded"] and not has_rate and optimizer["name"] != "Adafactor":
                return "an earlier Firnline let a resumed optimizer keep its source's learning rate"
    return None


def _has_todays_layout(frozen: Path) -> bool:
    return (frozen / "firnline/train").is_dir()


def takes_peers(frozen: Path) -> bool:
    """Whether several jobs of this frozen folder can share a run."""
    return (frozen / "firnline/compute/jobs/team.py").exists()


def replay_module(frozen: Path) -> str:
    """The module that retrains a winner, in the library of this frozen folder."""
    return (
        "firnline.train.runs.replay" if _has_todays_layout(frozen) else "firnline.training.replay"
    )


def builtin_trainer_file(frozen: Path, trainer: str) -> Path:
    package = "train/builtin" if _has_todays_layout(frozen) else "trainers"
    return frozen / f"firnline/{package}/{trainer}.py"
