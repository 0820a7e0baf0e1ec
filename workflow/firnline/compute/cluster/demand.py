"""Requests that wait in a job's Ray. Ray itself lets them wait for ever, for a cluster may grow."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from firnline.core.errors import FirnlineError

Shape = Mapping[str, float]

# A request that is withdrawn at once, as by a script that tries for a GPU, is no fault.
_SURE_AFTER = 8
_TELL_AFTER = 45
_SETTINGS = {"CPU": "`resources.cpus` (and --cores)", "GPU": "`resources.gpus`"}


class Demand:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._since: dict[str, float] = {}
        self._told: set[str] = set()

    def check(self) -> None:
        """Refuse what can never be placed, and tell once of what has waited long."""
        import ray
        from ray.autoscaler.v2.sdk import get_cluster_status

        hosts = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        try:
            waiting = get_cluster_status(ray.get_runtime_context().gcs_address).resource_demands
        except ray.exceptions.RayError:  # A busy host's slow answer must not end the job.
            return
        requests = [
            [each.bundle for each in group.bundles_by_count for _ in range(each.count)]
            for group in waiting.placement_group_demand
        ]
        requests += [
            [each.bundle]
            for kind in waiting.ray_task_actor_demand
            for each in kind.bundles_by_count
        ]
        now, named = (
            time.monotonic(),
            {_words(shapes): shapes for shapes in requests if any(shapes)},
        )
        self._since = {words: self._since.get(words, now) for words in named}
        for words, shapes in named.items():
            waited = now - self._since[words]
            if waited >= _SURE_AFTER and (kind := lacking(shapes, hosts)):
                setting = _SETTINGS.get(kind)
                raise FirnlineError(
                    f"The trainer asked Ray for {words}, which this job can never give. "
                    + (f"Raise {setting}, or ask for less." if setting else f"Leave out '{kind}'.")
                )
            if waited >= _TELL_AFTER and words not in self._told:
                self._told.add(words)
                self._say(
                    f"warning: requests to Ray for {words} have been waiting for {waited:.0f} s. "
                    "If the run stands still, the trainer's other actors hold what they need: "
                    "raise `resources.cpus` and `resources.per_trial.cpus`."
                )


def lacking(shapes: Sequence[Shape], hosts: Sequence[Shape]) -> str | None:
    """The resource for want of which these would not fit even on idle hosts."""
    for kind in sorted({kind for shape in shapes for kind in shape}):
        if "_group_" in kind:  # Within a placement group, Ray itself refuses what cannot fit.
            continue
        amounts = [shape.get(kind, 0) for shape in shapes]
        have = [host.get(kind, 0) for host in hosts]
        if max(amounts) > max(have) + 1e-6 or sum(amounts) > sum(have) + 1e-6:
            return kind
    return None


def _words(shapes: Sequence[Shape]) -> str:
    def one(shape: Shape) -> str:
        kinds = {kind.partition("_group_")[0]: amount for kind, amount in sorted(shape.items())}
        return " and ".join(f"{n:g} {kind}" for kind, n in kinds.items() if kind != "bundle")

    counts = Counter(map(one, shapes))
    return ", ".join(f"{n} times {words}" if n > 1 else words for words, n in counts.items())
