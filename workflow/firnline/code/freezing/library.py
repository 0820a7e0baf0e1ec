"""Firnline's own files, as they are when a launch reads them."""

import ast
import hashlib
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from firnline.code.freezing.fingerprint import parse
from firnline.core.files import walk_files

SOURCE_ROOT = Path(__file__).parents[3]


@cache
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

    @cached_property
    def checksums(self) -> dict[str, str]:
        return {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}

    def trainer_defaults(self, trainer: str) -> dict[str, Any] | None:
        """A built-in trainer's params, read without importing torch. None if it takes any."""
        return defaults_in(self.files[f"firnline/train/builtin/{trainer}.py"])


@cache
def defaults_in(source: bytes) -> dict[str, Any] | None:
    for node in parse(source).body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Dict):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if ast.unparse(target) == "DEFAULTS":
                return dict(ast.literal_eval(node.value))
    return None
