"""Ways in which training may see what is held out."""

import numpy as np

from firnline.core.records.layout import KeyFolder
from firnline.data.store.reader import Store

_SAMPLES = 64
_FEWEST_SAMPLES = 16
_MOST_CELLS = 4096
_MOST_MEMBERS = 8
_TOO_ALIKE = 0.7


def origins(dataset: KeyFolder) -> set[str]:
    """The ingested datasets that it is, or is derived from."""
    parents = [dataset.input(edge) for edge in dataset.plan().inputs.values()]
    return set().union(*map(origins, parents)) or {dataset.relative}


def member_leaks(
    store: Store, steps: dict[str, np.ndarray], means: np.ndarray, seasons: np.ndarray
) -> list[str]:
    """`means` and `seasons` are the climatology."""
    return _twins(store, steps) or _relatives(store, steps, means, seasons)


def _twins(store: Store, steps: dict[str, np.ndarray]) -> list[str]:
    """Scenarios that branch from one history make a split by member a test on training data."""
    members, n_times = store.header.members, len(store.header.times)
    for name in ("val", "test"):
        shared = np.flatnonzero(steps["train"].any(axis=0) & steps[name].any(axis=0))
        samples = shared[np.linspace(0, len(shared) - 1, 9).astype(int)] if shared.size else ()
        for time in np.unique(samples)[1:]:  # Members often start from one state.
            seen = {}
            for split in ("train", name):
                for member in np.flatnonzero(steps[split][:, time]):
                    frame = store.read([member * n_times + time])
                    if np.fmax.reduce(frame, axis=None) == np.fmin.reduce(frame, axis=None):
                        continue  # Two dry days are equal by chance.
                    if split == "train":
                        seen[hash(frame.tobytes())] = member
                    elif (twin := seen.get(hash(frame.tobytes()))) is not None:
                        return [
                            f"Member {members[member]} ({name}) repeats steps of member "
                            f"{members[twin]} (train), so its scores flatter. Split by time."
                        ]
    return []


def _relatives(
    store: Store, steps: dict[str, np.ndarray], means: np.ndarray, seasons: np.ndarray
) -> list[str]:
    """The members of a reanalysis all follow the real weather, without being equal.

    Free runs share a trend and the seasons too, so only the anomalies' changes are compared.
    """
    header = store.header
    stride = -(-header.lat.size // _MOST_CELLS)

    def changes(member: int, times: np.ndarray) -> np.ndarray:
        def change(time: int) -> np.ndarray:
            pair = (
                store.read([member * store.n_times + time], 2)[0]
                - means[seasons[time - 1 : time + 1]]
            )
            return np.asarray((pair[1] - pair[0]).reshape(len(header.channels), -1)[:, ::stride])

        return np.nan_to_num(np.concatenate([change(time) for time in times], axis=1, dtype=float))

    paired = {name: mask & (store.unbroken >= 2) for name, mask in steps.items()}
    trained = np.flatnonzero(paired["train"].any(axis=1))
    for name in ("val", "test"):
        held_out = np.flatnonzero(paired[name].any(axis=1))
        for other in trained[-_MOST_MEMBERS:] if held_out.size else ():
            times = np.flatnonzero(paired[name][held_out[0]] & paired["train"][other])
            if len(times) < _FEWEST_SAMPLES:
                continue
            # At random, since a stride could fall on one season.
            times = np.random.default_rng(0).permutation(times)[:_SAMPLES]
            a, b = changes(held_out[0], times), changes(other, times)
            alike = (a * b).sum(1) / np.maximum(np.sqrt((a * a).sum(1) * (b * b).sum(1)), 1e-300)
            if alike.max() > _TOO_ALIKE:
                return [
                    f"Member {header.members[held_out[0]]} ({name}) follows member "
                    f"{header.members[other]} (train): their changes in "
                    f"{header.channels[alike.argmax()]} correlate at {alike.max():.2f}, as in a "
                    "reanalysis. A model can learn the dates by heart, so its scores flatter. "
                    "Split by time."
                ]
    return []
