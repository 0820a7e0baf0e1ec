"""What a call leaves: its checkpoint, and any weights that would go with its working folder."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from firnline.code.freezing.frozen import USER_FOLDER
from firnline.core.checks.training import NOT_RESUMED
from firnline.core.checksums import file_sha256
from firnline.core.files import walk_files
from firnline.train.calls import own_folder
from firnline.train.calls.call import Call, CallFailed, CallOutcome, Context
from firnline.train.calls.sealing import Sealer
from firnline.train.calls.source import stamp
from firnline.train.calls.weights import METRICS, is_like_weights, is_log, is_surely_weights
from firnline.train.settings.commands import SOURCES, placeholders, with_wildcards


def collect(
    context: Context, call: Call, outcome: CallOutcome, laid_out: own_folder.Stamps
) -> CallOutcome:
    """Raises CallFailed if the next generation could not go on from this call."""
    folder, work = call.trial.checkpoint_dir, call.trial.work_dir
    is_source = context.settings.resumes and not call.evaluating
    written = [] if call.evaluating else own_folder.gather(context, call, laid_out)
    sealer = Sealer(call)
    sealer.make_whole()
    saved = [name for name in walk_files(folder) if name != METRICS]
    made = [] if call.evaluating else _made(context, call)
    warnings, findings = sealer.warnings, dict(outcome.findings)
    if is_source:
        held = {(folder / name).stat().st_ino for name in saved}
        made = [
            name
            for name in made
            if (work / name).stat().st_ino not in held and name not in (*written, *laid_out)
        ]
        if context.settings.checkpoint and not written:
            raise CallFailed(
                f"the trainer saved nothing that matches `checkpoint:`{_instead(made, saved)}"
            )
        _require_resumable(context, call, saved, made)
        own_folder.clear(context, call)
        suspects = _suspects(saved, made)
        if saved and any(map(is_surely_weights, suspects)) and not any(map(is_like_weights, saved)):
            findings[NOT_RESUMED.name] = (
                f"It left {suspects[0]} in its working folder, which the next generation does not "
                "get. Save it in checkpoint_dir, or name it with `checkpoint:`."
            )
        elif saved and suspects:
            warnings.append(
                f"A call left {_without_numbers(suspects[0])} in its working folder, which "
                "the next generation does not get, so that folder is kept. If these are weights, "
                "save them in checkpoint_dir or name them with `checkpoint:`."
            )
        elif saved:
            made = []
    elif context.settings.checkpoint and not written and not call.evaluating:
        warnings.append(f"Nothing matches `checkpoint:`{_instead(made, saved)}.")
    files = sealer.seal(spares_work=not context.settings.resumes)
    work_files = sealer.checksums(work, made)
    result, names = (folder, files) if files or is_source else (work, work_files)
    return replace(
        outcome,
        files=files,
        work_files=work_files,
        stamps={name: stamp(result / name) for name in names},
        carried=sealer.carried,
        findings=findings,
        warnings=[*outcome.warnings, *warnings],
    )


def _made(context: Context, call: Call) -> list[str]:
    """The files in the working folder, but for the frozen code that it was given."""
    work, frozen = call.trial.work_dir, context.code.checksums()

    def is_given(name: str) -> bool:
        sha256 = frozen.get(f"{USER_FOLDER}/{name}")
        return bool(sha256) and sha256 == file_sha256(work / name)

    return [name for name in walk_files(work) if not is_given(name)]


def _likeliest(names: list[str]) -> list[str]:
    return sorted(
        names, key=lambda n: (not is_surely_weights(n), not is_like_weights(n), is_log(n))
    )


def _instead(made: list[str], saved: list[str]) -> str:
    if made:
        return f"; it wrote {_likeliest(made)[0]} in its working folder"
    return f"; its checkpoint holds {_likeliest(saved)[0]}" if saved else ""


def _require_resumable(context: Context, call: Call, saved: list[str], made: list[str]) -> None:
    settings = context.settings
    words = [*(settings.command or []), *settings.resume_args]
    fix = "Have it save in {checkpoint_dir}, or name what it saves with `checkpoint:`"
    if not saved and set(SOURCES) & set(placeholders(words)):
        nothing = "the command saved nothing in {checkpoint_dir} to resume from"
        raise CallFailed(f"{nothing}{_instead(made, [])}. {fix}")
    for name in _named_in_source(words):
        # The name may also be the start of several, as TensorFlow's is.
        if any(glob.glob(name + end, root_dir=call.trial.checkpoint_dir) for end in ("", ".*")):
            continue
        fault = f"the next generation resumes from {{source_dir}}/{name}, which was not saved"
        base = os.path.basename(name)
        alike = [[n for n in names if os.path.basename(n) == base] for names in (made, saved)]
        if any(alike):
            raise CallFailed(f"{fault}{_instead(*alike)}. {fix}")
        if "." in base or _suspects(saved, made):
            raise CallFailed(f"{fault}{_instead(_suspects(saved, made), saved)}. {fix}")


def _named_in_source(words: list[str]) -> Iterator[str]:
    for word in words:
        for name in re.findall(r"(?<![{$])\{source_dir\}/+([^\s,;:'\"|&)]+)", word):
            yield with_wildcards(name)


def _suspects(saved: list[str], made: list[str]) -> list[str]:
    """What in the working folder may be the weights that the checkpoint lacks."""
    kept = {_without_numbers(os.path.basename(name)) for name in saved}
    others = [
        name
        for name in made
        if _without_numbers(os.path.basename(name)) not in kept and not name.startswith(".")
    ]
    if any(map(is_like_weights, saved)):
        return list(filter(is_surely_weights, others))
    return _likeliest([name for name in others if is_like_weights(name) or not is_log(name)])


def _without_numbers(name: str) -> str:
    return re.sub(r"(?<![\d.])(?<!\.h)(?<!\.hdf)\d+", "*", name)
