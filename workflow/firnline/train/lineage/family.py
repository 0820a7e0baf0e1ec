"""What follows from the parent links of checkpoints."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from firnline.core.config.params import dotted
from firnline.train.lineage.models import Checkpoint, Exploit

C = TypeVar("C", bound=Checkpoint)


def score(checkpoint: Checkpoint, metric: str | None, mode: str | None) -> float:
    """The metric of a healthy checkpoint, turned so that higher is better."""
    value = checkpoint.metrics.get(metric or "") or 0.0
    return value if mode == "max" else -value


def winner(checkpoints: Iterable[C], metric: str | None, mode: str | None) -> C:
    """The best of any generation. A tie goes to the earlier, then to the lower trial id."""
    healthy = (checkpoint for checkpoint in checkpoints if checkpoint.status == "ok")
    return min(healthy, key=lambda c: _standing(c, metric, mode))


def best_of_each_trial(checkpoints: Iterable[C], metric: str | None, mode: str | None) -> list[C]:
    """Best first, without clones."""
    healthy = [checkpoint for checkpoint in checkpoints if checkpoint.status == "ok"]
    owners = _owners(healthy, metric)
    best: dict[str, C] = {}
    for checkpoint in sorted(healthy, key=lambda c: _standing(c, metric, mode)):
        if owners[checkpoint.id] == checkpoint.trial_id:
            best.setdefault(checkpoint.trial_id, checkpoint)
    return list(best.values())


def _owners(healthy: Sequence[Checkpoint], metric: str | None) -> dict[str, str]:
    """By id, the trial that first had that model. Another's checkpoint of it is a clone.

    Equal files are one model if they were handed down, or got the same score. Otherwise the params
    make the model, as with nearest neighbours or a trainer that saves nothing. Later generations
    change no owner, so a checkpoint that is not among the best few now may be pruned.
    """
    files = {checkpoint.id: checkpoint.sha256 for checkpoint in healthy}
    first: dict[tuple[str | None, float | None], str] = {}
    owners: dict[str, str] = {}
    for each in sorted(healthy, key=lambda c: (c.generation, c.trial_id)):
        if each.parent_id and files.get(each.parent_id) == each.sha256:
            owner = owners[each.parent_id]
        else:
            owner = each.trial_id
        owners[each.id] = first.setdefault((each.sha256, each.metrics.get(metric or "")), owner)
    return owners


def kept(checkpoints: Sequence[C], metric: str | None, mode: str | None, trials: int) -> set[str]:
    """The ids that `keep: best` spares: the winner's, and those of an ensemble of `trials`."""
    if all(checkpoint.status != "ok" for checkpoint in checkpoints):
        return set()  # The first rounds of fresh trials may all have failed.
    members = best_of_each_trial(checkpoints, metric, mode)[:trials] if trials else []
    return {checkpoint.id for checkpoint in (winner(checkpoints, metric, mode), *members)}


def _standing(checkpoint: Checkpoint, metric: str | None, mode: str | None) -> tuple[Any, ...]:
    return -score(checkpoint, metric, mode), checkpoint.generation, checkpoint.trial_id


def ancestry(checkpoint: C, by_id: Mapping[str, C]) -> list[C]:
    """Oldest first, ending with `checkpoint`."""
    line = [checkpoint]
    while parent := line[-1].parent_id:
        line.append(by_id[parent])
    return line[::-1]


def exploits(by_id: Mapping[str, Checkpoint]) -> list[Exploit]:
    pairs = ((by_id[child.parent_id], child) for child in by_id.values() if child.parent_id)
    return [
        Exploit(
            generation=child.generation,
            trial_id=child.trial_id,
            source_trial_id=source.trial_id,
            source_checkpoint_id=source.id,
            params_before=source.params,
            params_after=child.params,
            variant_before=source.variant,
            variant_after=child.variant,
        )
        for source, child in pairs
        if source.trial_id != child.trial_id
    ]


def changes(parent: Checkpoint, child: Checkpoint) -> dict[str, tuple[Any, Any]]:
    """Each setting that differs, before and after, apart from its decay.

    A variant's are named `variant.NAME`.
    """
    before, after = (
        dotted(c.params) | c.undecayed | {f"variant.{k}": value for k, value in c.variant.items()}
        for c in (parent, child)
    )
    pairs = {name: (before.get(name), after.get(name)) for name in after | before}
    return {name: (old, new) for name, (old, new) in pairs.items() if old != new}
