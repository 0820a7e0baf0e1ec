"""The snapshots of one launch. Entries that name the same code share one."""

import copy
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from firnline.code.freezing.fingerprint import fingerprint
from firnline.code.freezing.frozen import USER_FOLDER
from firnline.code.freezing.libraries import Libraries
from firnline.code.freezing.library import Library
from firnline.code.freezing.shell import keeping_watch
from firnline.code.freezing.snapshot import Snapshot
from firnline.code.freezing.user_code import UserCode
from firnline.code.watching.places import frozen_name
from firnline.core.config.document import Location
from firnline.core.errors import FirnlineError
from firnline.core.records.models import PlannedCode
from firnline.core.records.sources import portable


@dataclass(frozen=True)
class NamedCode:
    """The code that an entry names, each piece with the setting that names it."""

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
    scripts: dict[str, str]
    """The text of each shell script, by its name in the frozen copy."""


class Freezer:
    def __init__(self, campaign: Path, results: Path) -> None:
        self.library = Library()
        self._campaign = campaign
        self._results = results
        self._done: dict[tuple[Path, NamedCode], Frozen] = {}

    def freeze(self, script: Path, named: NamedCode) -> Frozen:
        """The copy runs `script`, and is named after it."""
        if (script, named) not in self._done:
            self._done[script, named] = self._freeze(script, named)
        return self._done[script, named]

    def _freeze(self, script: Path, named: NamedCode) -> Frozen:
        inputs = [portable(path, self._campaign) for path in named.inputs]
        user = UserCode(self._campaign, self._results, inputs, copy.deepcopy(self._outside))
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

        user.add_import_path("\n".join(named.setup))
        for folder in named.pythonpath:
            add(("pythonpath",), user.add_import_folder, folder)
        for location, reference in named.references:
            add(location, user.add_reference, reference)
        for key, words in named.commands:
            add((key,), add_command, key, words)
        for path in named.code:
            add(("code",), user.add_path, path)
        add(("setup",), user.add_shell, "\n".join(named.setup))
        lines = (" ".join(words) for _, words in named.commands)
        add(("code",), user.add_hydra_configs, " ".join(lines))

        scripts = {name: os.fsdecode(user.files[name]) for name in sorted(user.scripts)}
        files = user.files | {n: os.fsencode(keeping_watch(text)) for n, text in scripts.items()}
        own = {f"{USER_FOLDER}/{frozen_name(name)}": text for name, text in files.items()}
        snapshot = Snapshot(
            script.stem,
            self.library.files | own | {"__main__.py": script.read_bytes()},
            frozenset(f"{USER_FOLDER}/{frozen_name(name)}" for name in user.executables),
        )
        prints = {name: fingerprint(name, content) for name, content in user.files.items()}
        commit, modified, tracked = self._git_state
        planned = PlannedCode(
            frozen=snapshot.name,
            fingerprints=dict(sorted(prints.items())),
            roots=[frozen_name(root) for root in dict.fromkeys(user.roots + user.library_roots)],
            environments=sorted(user.environments),
            libraries=sorted(user.libraries),
            git_commit=commit,
            git_dirty=(modified or not tracked.issuperset(user.files)) if commit else None,
        )
        asking = (b"FIRNLINE_TRIAL", b"current_trial")
        reads = any(word in content for content in user.files.values() for word in asking)
        texts = {frozen_name(name): text for name, text in scripts.items()}
        return Frozen(snapshot, planned, commands, problems, reads, texts)

    @cached_property
    def _outside(self) -> Libraries:
        return Libraries(self._campaign)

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
