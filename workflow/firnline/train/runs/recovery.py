"""A way on for a run that has lost a record, or a checkpoint that it needs."""

import tempfile
from pathlib import Path

from firnline.compute.jobs.job import Job
from firnline.compute.jobs.spares import keep_spares, mend, restore_from_spare
from firnline.core.errors import FirnlineError
from firnline.core.files import create_once
from firnline.train.calls.call import Context
from firnline.train.calls.source import repair
from firnline.train.lineage import family
from firnline.train.lineage.checkpoints import restore_checkpoint
from firnline.train.lineage.ledger import Ledger, lost_mark, pruned_mark
from firnline.train.lineage.models import CallRecord, Decision
from firnline.train.lineage.run import finished_lineages
from firnline.train.search.schedulers import scheduler_of


def recover(job: Job, context: Context, generations: int) -> None:
    """Put back what has a spare. For the rest, stop once, and go back at the launch after."""
    run = job.folder.path
    lost: dict[Path, tuple[str, str]] = {}
    for mended in mend(job.folder, every_record=True):
        job.say(mended)
    _restore_decisions(run, context)
    if context.settings.fresh:
        _retry_failed_rounds(job)
    for missing in sorted(_unrecorded(run)):
        record = run / "ledger" / f"{missing}.json"
        if restore_from_spare(job.folder, record):
            job.say(f"{record} was missing, and is back from its spare")
        else:
            stem = run / "trials" / missing.replace("-", "/")
            lost[lost_mark(stem)] = missing, f"{record} is gone"
    for entry in _needed(run, Ledger(run), context, generations) if not lost else ():
        folder = run / (entry.path or "")
        restore_checkpoint(run, entry)
        if not pruned_mark(folder).exists() and (names := repair(folder, entry, run)):
            fault = "is not what the ledger recorded" if (folder / names[0]).exists() else "is gone"
            lost[lost_mark(folder)] = entry.id, f"{folder / names[0]} {fault}"
    untold = [mark for mark in lost if not mark.exists()]
    for mark in run.glob("trials/*/*.lost"):
        if mark not in lost:
            mark.unlink()
    if not lost:
        return
    first, fault = min(lost.values(), key=lambda each: _generations(Path(each[0])))
    # `keep: best` has removed what an earlier generation would start from.
    has_pruned = any(run.glob("trials/*/*.pruned"))
    generation = 1 if has_pruned else _generations(Path(first))
    if untold:
        for mark in untold:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        raise FirnlineError(
            f"The checkpoint {first} is needed to go on, and {fault}. Restore it, or "
            f"launch again: the run then goes back to generation {generation}, and sets aside what "
            "was made since."
        )
    again = None if has_pruned else [each for each, _ in lost.values()]
    aside = _go_back(run, generation, again)
    keep_spares(job.folder)  # Or a decision that was set aside could come back.
    for mark in lost:
        mark.unlink(missing_ok=True)
    job.say(f"{fault}. Going back to generation {generation}; what was made since is in {aside}")
    recover(job, context, generations)  # What it starts from there may be lost too.


def _restore_decisions(run: Path, context: Context) -> None:
    """The records of a complete generation repeat all that its decision said."""
    settings, entries = context.settings, Ledger(run).entries()
    for generation in range(1, scheduler_of(settings).complete_generations(settings, entries) + 1):
        if not (file := run / "decisions" / f"g{generation:04}.json").exists():
            made = [entry.assignment() for entry in entries if entry.generation == generation]
            create_once(file, Decision(assignments=made).to_bytes())


def _retry_failed_rounds(job: Job) -> None:
    """The last rounds of fresh trials, if all failed: a fault may have been put right since."""
    run = job.folder.path
    entries = Ledger(run).entries()
    kept = [entry.generation for entry in entries if entry.status == "ok"]
    first = max([*kept, *map(_generations, finished_lineages(run))], default=0) + 1
    if entries and entries[-1].generation >= first and not _unrecorded(run):
        aside = _go_back(run, first, None)
        keep_spares(job.folder)
        job.say(
            f"No trial has succeeded since generation {first} began, so those calls are made "
            f"again. Their logs are in {aside}"
        )


def _unrecorded(run: Path) -> set[str]:
    """The calls that something later was made from, and that the ledger lacks."""
    decisions, ledger = sorted(run.glob("decisions/g*.json")), Ledger(run)
    finished = max(map(_generations, finished_lineages(run)), default=0)
    made = {entry.parent_id for entry in ledger.entries() if entry.parent_id}
    for file in decisions:
        if file != decisions[-1] or _generations(file) <= finished:
            made |= {each.checkpoint_id for each in Decision.read(file).assignments}
    return made - ledger.by_id.keys()


def _generations(file: Path) -> int:
    return int(file.stem.rpartition("g")[2])


def _needed(run: Path, ledger: Ledger, context: Context, generations: int) -> list[CallRecord]:
    """The winner so far, and what the calls that are still due may start from."""
    settings = context.settings
    healthy = [entry for entry in ledger.entries(generations) if entry.status == "ok"]
    if not healthy:
        return []
    needed: set[str | None] = {family.winner(healthy, settings.metric, settings.mode).id}
    scheduler, entries = scheduler_of(settings), ledger.entries(generations)
    complete = scheduler.complete_generations(settings, entries)
    if (file := run / "decisions" / f"g{complete + 1:04}.json").exists() and complete < generations:
        decided = Decision.read(file).assignments
        needed |= {each.parent_id for each in decided if each.checkpoint_id not in ledger.by_id}
    elif 0 < complete < generations:
        needed |= scheduler.possible_sources(settings, ledger.entries(complete))
    if complete + 1 < generations:  # Some trials may be ahead of the others.
        needed |= set({e.trial_id: e.id for e in healthy if e.generation > complete}.values())
    return [entry for entry in healthy if entry.id in needed]


def _go_back(run: Path, generation: int, again: list[str] | None) -> Path:
    """Move away whatever came after `generation`, and its own calls `again`, by default all."""
    aside = Path(tempfile.mkdtemp(prefix="set-aside-", dir=run))
    aside.chmod(run.stat().st_mode)

    def move(*patterns: str) -> None:
        for path in [path for pattern in patterns for path in run.glob(pattern)]:
            (target := aside / path.relative_to(run)).parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)

    def move_calls(trial: str, its: int) -> None:
        name = f"{trial}-g{its:04}"
        move(f"evaluations/{name}*", f"ledger/{name}.json", f"trials/{trial}/g{its:04}-*")

    move("lineage.json", "tensorboard")
    last = max(map(_generations, [*run.glob("decisions/g*.json"), *run.glob("ledger/*.json")]))
    # Latest first, so that a kill leaves a run that is merely shorter.
    for later in range(last, generation - 1, -1):
        move(f"*lineage-g{later}.json")
        if later > generation or again is None:
            move_calls("*", later)
        if later > generation:
            move(f"decisions/g{later:04}.json")
    for each in again or ():
        move_calls(each.partition("-")[0], _generations(Path(each)))
    return aside
