"""The snapshots of one launch. Entries that name the same code share one."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from firnline.config.document import Location
from firnline.errors import FirnlineError
from firnline.freezing.fingerprint import fingerprint
from firnline.freezing.frozen import USER_FOLDER, frozen_name
from firnline.freezing.library import Library
from firnline.freezing.snapshot import Snapshot
from firnline.freezing.user_code import UserCode
from firnline.records.models import PlannedCode


@dataclass(frozen=True)
class Wanted:
    """The code that an entry names, each piece with the setting that names it."""

    rule: str
    built_in: str | None = None
    references: tuple[tuple[Location, str], ...] = ()
    commands: tuple[tuple[str, tuple[str, ...]], ...] = ()
    code: tuple[str, ...] = ()
    pythonpath: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Frozen:
    snapshot: Snapshot
    planned: PlannedCode
    commands: dict[str, list[str]]
    """With files under their names in the frozen copy."""
    problems: list[tuple[Location, str]]
    reads_trial_file: bool


class Freezer:
    def __init__(self, campaign: Path, results: Path) -> None:
        self.library = Library()
        self._campaign = campaign
        self._results = results
        self._done: dict[Wanted, Frozen] = {}

    def freeze(self, wanted: Wanted) -> Frozen:
        if wanted not in self._done:
            self._done[wanted] = self._freeze(wanted)
        return self._done[wanted]

    def _freeze(self, wanted: Wanted) -> Frozen:
        user = UserCode(self._campaign, self._results, wanted.inputs)
        problems: list[tuple[Location, str]] = []
        commands: dict[str, list[str]] = {}

        def add(location: Location, step: Callable[..., object], *arguments: object) -> None:
            try:
                step(*arguments)
            except FirnlineError as error:
                problems.append((location, str(error)))

        def add_command(key: str, words: tuple[str, ...]) -> None:
            program = [] if key != "resume_args" else ["-"]
            commands[key] = user.add_command([*program, *words])[len(program) :]

        for folder in wanted.pythonpath:
            add(("pythonpath",), user.add_import_folder, folder)
        for location, reference in wanted.references:
            add(location, user.add_reference, reference)
        for key, words in wanted.commands:
            add((key,), add_command, key, words)
        for path in wanted.code:
            add(("code",), user.add_path, path)
        add(("setup",), user.add_shell, "\n".join(wanted.setup))

        own = {f"{USER_FOLDER}/{frozen_name(name)}": text for name, text in user.files.items()}
        snapshot = Snapshot(
            wanted.rule,
            self.library.files | own | {"__main__.py": self.library.script(wanted.rule)},
            frozenset(f"{USER_FOLDER}/{frozen_name(name)}" for name in user.executables),
        )
        prints = {name: fingerprint(name, content) for name, content in user.files.items()}
        if wanted.built_in:
            prints |= self.library.trainer_fingerprints(wanted.built_in)
        commit, modified, tracked = self._git_state
        planned = PlannedCode(
            frozen=snapshot.name,
            fingerprints=dict(sorted(prints.items())),
            roots=[frozen_name(root) for root in user.roots],
            environments=sorted(user.environments),
            libraries=sorted(user.libraries),
            git_commit=commit,
            git_dirty=(modified or not tracked.issuperset(user.files)) if commit else None,
        )
        reads = any(b"FIRNLINE_TRIAL" in content for content in user.files.values())
        return Frozen(snapshot, planned, commands, problems, reads)

    @cached_property
    def _git_state(self) -> tuple[str | None, bool, set[str]]:
        if not (commit := self._git("rev-parse", "--verify", "HEAD").strip()):
            return None, False, set()
        modified = self._git("status", "--porcelain", "--untracked-files=no")
        return commit, bool(modified), set(self._git("ls-files", "-z").split("\0"))

    def _git(self, *arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        try:
            done = subprocess.run(command, cwd=self._campaign, capture_output=True, timeout=30)
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return done.stdout.decode(errors="replace") if done.returncode == 0 else ""
