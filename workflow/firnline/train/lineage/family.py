"""What follows from the parent links of checkpoints."""

from collections.abc import Iterable, Mapping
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
    return min(healthy, key=lambda c: (-score(c, metric, mode), c.generation, c.trial_id))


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
