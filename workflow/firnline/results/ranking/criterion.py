"""A metric to rank by that is chosen afterwards, since changing a sweep's own would retrain it."""

from dataclasses import dataclass, replace

from firnline.core.errors import FirnlineError, suggest
from firnline.results.status.survey import Status
from firnline.train.lineage.scores import score_of


@dataclass(frozen=True)
class Criterion:
    metric: str
    mode: str

    def applied(self, status: Status) -> Status:
        """As if each sweep that reports this metric had named it. The winners stay as they are."""
        finishes, plans = dict(status.finishes), dict(status.plans)
        reported = {name: finish.winner.metrics for name, finish in finishes.items()}
        sweeps = {_entry(name) for name, metrics in reported.items() if self.metric in metrics}
        if not sweeps:
            guess = suggest(self.metric, sorted({m for each in reported.values() for m in each}))
            raise FirnlineError(f"No finished run reports '{self.metric}'. {guess}")
        for name in (name for name in plans if _entry(name) in sweeps):
            settings = plans[name].settings | {"mode": self.mode}
            plans[name] = plans[name].model_copy(update={"settings": settings})
            if name in finishes:
                score = score_of(self.metric, {self.metric: None} | reported[name])
                finishes[name] = replace(finishes[name], best=score)
        keys = [
            replace(key, metric=self.metric) if _entry(key.relative) in sweeps else key
            for key in status.keys
        ]
        return replace(status, keys=keys, plans=plans, finishes=finishes)


def _entry(relative: str) -> str:
    return relative.rpartition("/")[0]
