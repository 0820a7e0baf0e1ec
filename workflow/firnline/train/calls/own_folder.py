"""`checkpoint:`, for a program that saves in its working folder and resumes from there."""

import os
import re
import shutil
import time
from collections import Counter
from pathlib import Path

from firnline.train.calls.call import Call, CallFailed, Context
from firnline.train.calls.source import stamp
from firnline.train.calls.weights import METRICS, matches, natural_order

Stamps = dict[str, list[int]]


def _saved(context: Context, folder: Path) -> list[str]:
    """The files that `checkpoint:` names in a working folder, without the inputs."""
    names, passed = _named(context, folder), {*context.links, *_aliases(context, folder)}
    return sorted(n for n in names if passed.isdisjoint(map(str, (n, *Path(n).parents))))


def _named(context: Context, folder: Path) -> set[str]:
    return {n for files in matches(folder, context.settings.checkpoint).values() for n in files}


def _aliases(context: Context, folder: Path) -> dict[str, str]:
    """Links such as `latest`, from one matching folder to another, each with its target.

    They stay links, since `ln -sfn` would not replace a folder, and would not say so.
    """
    root = folder.resolve()
    folders = {root / above for name in _named(context, folder) for above in Path(name).parents}
    real = {each for each in folders if each.resolve() == each}
    return {
        str(link.relative_to(root)): os.path.relpath(link.resolve(), link.parent)
        for link in folders - real
        if link.parent in real and link.resolve() in real
    }


def _copy_aliases(context: Context, origin: Path, folder: Path) -> None:
    for name, target in _aliases(context, origin).items():
        if not os.path.lexists(link := folder / name):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)


def source_file(context: Context, call: Call) -> str:
    """The newest match in the source. With `checkpoint:`, the call's own copy of it."""
    source, record = call.trial.source, call.source_record
    if not (source and record):
        return ""
    patterns = context.settings.checkpoint
    found = matches(source.checkpoint_dir, patterns) or {n: [n] for n in record.files}
    home = (
        call.trial.work_dir if matches(source.checkpoint_dir, patterns) else source.checkpoint_dir
    )
    found.pop(METRICS, None)

    def age(match: str) -> tuple[int, list[str]]:
        times = (record.stamps.get(n) or stamp(source.checkpoint_dir / n) for n in found[match])
        return max((time for _, time in times), default=0), natural_order(match)

    if not found:
        raise CallFailed(f"the source {record.id} holds no file for {{source_file}}")
    return str(home / max(found, key=age))


def lay_out(context: Context, call: Call) -> Stamps:
    """Put the source's files where the program left them. Returns the stamps of all matches."""
    work, source, record = call.trial.work_dir, call.trial.source, call.source_record
    if not context.settings.checkpoint:
        return {}
    if context.settings.resumes and call.is_retry:
        # An earlier attempt's progress would be training that no record tells of.
        for name in (*_aliases(context, work), *_saved(context, work)):
            if not (context.code.user_folder / name).exists():
                (work / name).unlink(missing_ok=True)
    given = []
    if source and record:
        names = _saved(context, source.checkpoint_dir)
        kinds = Counter(map(_kind, names))
        for name in names:
            if call.is_retry and not context.settings.resumes and (work / name).exists():
                continue
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).unlink(missing_ok=True)
            given.append(name)
            # Copying every earlier epoch for every call would take ever longer. A file that
            # is alone of its kind, such as best.h5, may yet be saved over by compiled code.
            if name in record.carried and re.search(r"\d", name) and kinds[_kind(name)] > 1:
                os.link(source.checkpoint_dir / name, work / name)
            else:
                shutil.copy2(source.checkpoint_dir / name, work / name)
                (work / name).chmod((work / name).stat().st_mode | 0o200)
        _copy_aliases(context, source.checkpoint_dir, work)
        _date_folders(work, given)
    is_given = (context.code.user_folder / n for n in _saved(context, work))
    frozen = [str(f.relative_to(context.code.user_folder)) for f in is_given if f.exists()]
    return {name: stamp(work / name) for name in (*given, *frozen)}


def _kind(name: str) -> str:
    return re.sub(r"\d", "", os.path.basename(name))


def _date_folders(work: Path, names: list[str]) -> None:
    """A program may take the newest folder for its last checkpoint."""
    for written, name in sorted(((work / name).stat().st_mtime_ns, name) for name in names):
        for folder in Path(name).parents[:-1]:
            os.utime(work / folder, ns=(time.time_ns(), written))


def gather(context: Context, call: Call, before: Stamps) -> list[str]:
    """Move the matches into the checkpoint. Returns those that the call wrote."""
    work, source, record = call.trial.work_dir, call.trial.source, call.source_record
    names = _saved(context, work) if context.settings.checkpoint else []
    written = [name for name in names if stamp(work / name) != before.get(name)]
    carried = [n for n in names if n not in written and record and n in record.files]
    for name in (*written, *carried):
        if not os.path.lexists(target := call.trial.checkpoint_dir / name):
            target.parent.mkdir(parents=True, exist_ok=True)
            origin = source.checkpoint_dir if source and name in carried else work
            target.symlink_to((origin / name).resolve())  # Sealing makes a file of it.
    _copy_aliases(context, work, call.trial.checkpoint_dir)
    return written


def clear(context: Context, call: Call) -> None:
    """Once the checkpoint holds them, a population's working folder needs the matches no more."""
    for name in _saved(context, call.trial.work_dir) if context.settings.checkpoint else ():
        (call.trial.work_dir / name).unlink(missing_ok=True)
