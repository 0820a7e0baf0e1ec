"""What a Hydra app loads by name: its folder of settings, and the code that they point to."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from firnline.code.freezing.fingerprint import parse

_STARTS = ("main", "initialize", "initialize_config_dir")
_FOLDER_NAME = re.compile(r"""["']((?:\.\./)*conf\w*)/?["']""")
_TARGET = re.compile(r"""_target_["']?\s*(?::\s*str\s*)?[:=]\s*["']?([A-Za-z_][\w.]*)""")
_OPTION = re.compile(r"(?<!\S)(--config-path|-cp|--config-dir|-cd)[= ]+([\w./-]+)")
_CAMPAIGN_CONFIG = re.compile(rb"(?m)^sweeps *:")
# What Hydra writes when the app is run by hand.
_OUTPUTS = ("outputs", "multirun")


def is_app(name: str, content: bytes) -> bool:
    return name.endswith(".py") and b"hydra" in content and any(_starts(content))


def targets_in(text: str) -> list[str]:
    """The dotted names that `instantiate` may import."""
    return list(dict.fromkeys(_TARGET.findall(text)))


def configs_of(campaign: Path, app: str, content: bytes, command: str) -> Iterator[str]:
    for folder in dict.fromkeys(_config_folders(app, content, command)):
        yield from _config_files(campaign, folder, command)


def _starts(content: bytes) -> Iterator[ast.Call]:
    """Its calls of the functions that take a folder of settings."""
    try:
        nodes = list(ast.walk(parse(content)))
    except (SyntaxError, ValueError, RecursionError):
        return
    names = {f"hydra.{name}" for name in _STARTS}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module == "hydra":
            names |= {each.asname or each.name for each in node.names if each.name in _STARTS}
    yield from (n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) in names)


def _config_folders(app: str, content: bytes, command: str) -> Iterator[str]:
    """Those that the app, or the command that runs it, gives to Hydra."""
    beside = os.path.dirname(app)
    for option, path in _OPTION.findall(command):
        yield path if option in ("--config-dir", "-cd") else os.path.join(beside, path)
    for call in _starts(content):
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        given = keywords.get("config_path") or keywords.get("config_dir")
        given = given or next(iter(call.args), None)
        if isinstance(given, ast.Constant):
            if isinstance(given.value, str):
                yield os.path.join(beside, given.value)
        elif given or None in keywords:  # It is computed, as a rule from a name in the file.
            for name in _FOLDER_NAME.findall(os.fsdecode(content)):
                yield from (os.path.join(beside, name), name)
        elif ast.unparse(keywords.get("version_base") or ast.Constant("1.1")) == "'1.1'":
            yield beside  # Later versions have no default.


def _config_files(campaign: Path, folder: str, command: str) -> Iterator[str]:
    """Every option of every group, since a param may choose any."""
    top = campaign / folder
    # The campaign folder holds much else, so there only the groups that are named count.
    is_shared = campaign.is_relative_to(os.path.normpath(top))
    named = set(re.findall(r"[\w-]+", command))
    for place, groups, names in os.walk(top, followlinks=True):
        files = [Path(place, name) for name in names if name.endswith((".yaml", "__init__.py"))]
        for file in sorted(filter(Path.is_file, files)):
            if not _CAMPAIGN_CONFIG.search(content := file.read_bytes()):
                named.update(re.findall(r"[\w-]+", content.decode(errors="replace")))
                yield os.path.normpath(os.path.join(folder, file.relative_to(top)))
        groups[:] = [
            group
            for group in groups
            if not _is_output(Path(place, group), top) and (group in named or not is_shared)
        ]


def _is_output(path: Path, top: Path) -> bool:
    is_dated = path.name in _OUTPUTS and any(path.glob("[0-9][0-9][0-9][0-9]-*"))
    is_loop = top.resolve().is_relative_to(path.resolve())
    return path.name.startswith(".") or is_dated or is_loop or (path / ".hydra").is_dir()
