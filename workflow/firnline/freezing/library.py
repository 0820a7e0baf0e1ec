"""Firnline's own files, as they are when a launch reads them."""

import ast
from functools import cached_property
from pathlib import Path
from typing import Any

from firnline.freezing.fingerprint import fingerprint, parse
from firnline.freezing.imports import imports_of, module_files
from firnline.records.files import walk_files

SOURCE_ROOT = Path(__file__).parents[2]

# Built-in trainers decide results as a user's do. The rest of the library has its VERSIONs.
_IN_KEYS = ("firnline/trainers/", "firnline/rl/")


def workflow_folder() -> Path:
    """Where the Snakefile, rules and scripts are: in the checkout, or as the wheel has them."""
    checkout = SOURCE_ROOT.parent
    in_checkout = SOURCE_ROOT.name == "workflow" and (checkout / "Snakefile").exists()
    return checkout if in_checkout else SOURCE_ROOT / "firnline_workflow"


class Library:
    @cached_property
    def files(self) -> dict[str, bytes]:
        """All of it, since a user's trainer may import any part."""
        names = (f"firnline/{n}" for n in walk_files(SOURCE_ROOT / "firnline", follow_links=True))
        return {name: (SOURCE_ROOT / name).read_bytes() for name in names if name.endswith(".py")}

    def script(self, rule: str) -> bytes:
        return (workflow_folder() / "scripts" / f"{rule}.py").read_bytes()

    def trainer_fingerprints(self, trainer: str) -> dict[str, str]:
        prints: dict[str, str] = {}
        waiting = [f"firnline/trainers/{trainer}.py"]
        while waiting:
            name = waiting.pop()
            if name.startswith(_IN_KEYS) and name not in prints:
                prints[name] = fingerprint(name, self.files[name])
                for imported in imports_of(self.files[name]):
                    package = name.split("/")[: -imported.level] if imported.level else []
                    waiting += module_files(SOURCE_ROOT, ".".join([*package, imported.module]))
        return prints

    def trainer_defaults(self, trainer: str) -> dict[str, Any] | None:
        """A built-in trainer's params, read without importing torch. None if it takes any."""
        for node in parse(self.files[f"firnline/trainers/{trainer}.py"]).body:
            if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Dict):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                if ast.unparse(target) == "DEFAULTS":
                    return dict(ast.literal_eval(node.value))
        return None
