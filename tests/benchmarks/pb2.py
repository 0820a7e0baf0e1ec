"""What one PB2 decision costs, and how often its late exploits choose settings that always fail.

The decisions are for 64 trials and 4 params, over 12 generations in which a tenth of calls fail.
In the second case the gain rises with x, and every call with x above 0.7 fails.
"""

import random
import time

from firnline.train.lineage.models import Checkpoint
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.runs import RunSettings


def run(score, names, **given):
    """The checkpoints, and the CPU seconds of each decision."""
    params = {name: {"uniform": [0, 1]} for name in names}
    settings = RunSettings(scheduler="pb2", metric="q", mode="max", params=params, **given)
    past, scores, seconds = [], {None: 0.0}, []
    for generation in range(1, 14):
        start = time.process_time()
        assignments = scheduler_of(settings).decide(settings, generation, past)
        seconds.append(time.process_time() - start)
        for each in assignments:
            gain = score(each.params["x"], random.Random(each.seed))
            value = scores[each.checkpoint_id] = gain and scores[each.parent_id] + gain
            made = {"id": each.checkpoint_id, "status": "ok" if gain else "failed"}
            past.append(
                Checkpoint(**dict(each), **made, metrics={"q": value}, path=None, sha256=None)
            )
    return past, seconds


def cliff(x, rng):
    return None if x > 0.7 else x + rng.gauss(0, 0.2)


def shaky(x, rng):
    return None if rng.random() < 0.1 else 1 - (x - 0.5) ** 2 + rng.gauss(0, 0.2)


def main():
    for names in ("x", "xyzw"):
        runs = (run(cliff, names, population=8, seed=seed)[0] for seed in range(100, 108))
        late = [c for past in runs for c in past if c.generation > 5]
        exploits = [c for c in late if c.parent_id and not c.parent_id.startswith(c.trial_id)]
        failed = sum(c.status == "failed" for c in exploits)
        print(f"{len(names)} param(s): {failed} of {len(exploits)} late exploits failed")
    print(f"slowest decision: {max(run(shaky, 'xyzw', population=64)[1]):.2f} CPU seconds")


if __name__ == "__main__":
    main()
