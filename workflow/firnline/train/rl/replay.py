"""SAC's replay buffer: for each step a pointer, the states, the action and the reward."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ray.rllib.core.columns import Columns

from firnline.train.rl import pointers

if TYPE_CHECKING:
    from firnline.data.windows.reader import Windows

FILE = "replay.npz"


class Replay:
    """Oldest first. An episode moves on by one pointer in each step, so the next is not stored."""

    def __init__(self, windows: "Windows", capacity: int) -> None:
        self._windows, self._capacity = windows, capacity
        self._columns: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._columns.get("pointer", ()))

    def add(self, episodes: Iterable[Any]) -> None:
        parts = [self._columns] if self._columns else []
        for episode in filter(len, episodes):
            episode = episode if episode.is_numpy else episode.to_numpy()
            seen = episode.get_observations()
            ended = np.arange(len(episode)) == len(episode) - 1
            parts.append(
                {
                    "pointer": seen[pointers.WINDOW][:-1, 0],
                    "state": seen[pointers.STATE][:-1],
                    "next_state": seen[pointers.STATE][1:],
                    "action": episode.get_actions(),
                    "reward": np.asarray(episode.get_rewards(), np.float32),
                    "terminated": ended & episode.is_terminated,
                }
            )
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self._columns = {name: values[-self._capacity :] for name, values in joined.items()}

    def sample(self, size: int, random: np.random.Generator) -> dict[str, Any]:
        chosen = random.integers(len(self), size=size)
        rows = {name: values[chosen] for name, values in self._columns.items()}

        def observations(state: np.ndarray, places: np.ndarray) -> dict[str, np.ndarray]:
            window = pointers.sealed(places, self._windows.identity)
            return {pointers.STATE: state, pointers.WINDOW: window}

        return {
            Columns.OBS: observations(rows["state"], rows["pointer"]),
            Columns.NEXT_OBS: observations(rows["next_state"], rows["pointer"] + 1),
            Columns.ACTIONS: rows["action"],
            Columns.REWARDS: rows["reward"],
            Columns.TERMINATEDS: rows["terminated"],
            "n_step": np.ones(size, np.float32),
            "weights": np.ones(size, np.float32),
        }

    def write(self, folder: Path) -> None:
        """By member and date, because pointers shift when a dataset grows."""
        columns = dict(self._columns)
        members, times = np.divmod(columns.pop("pointer"), self._windows.n_times)
        used, columns["member"] = np.unique(members, return_inverse=True)
        columns["member"] = columns["member"].astype(np.int32)
        columns["members"] = np.array([self._windows.members[number] for number in used])
        columns["seconds"] = _seconds(self._windows)[times]
        np.savez(folder / FILE, allow_pickle=False, **columns)

    def read(self, folder: Path) -> None:
        """Keep the steps that these windows can show. A longer window loses a stretch's first."""
        with np.load(folder / FILE) as stored:
            columns = dict(stored)
        windows, known = self._windows, _seconds(self._windows)
        numbers = {name: number for number, name in enumerate(windows.members)}
        members = np.array([numbers.get(name, -1) for name in columns.pop("members")])
        members, seconds = members[columns.pop("member")], columns.pop("seconds")
        times = np.searchsorted(known, seconds).clip(max=len(known) - 1)
        places = columns["pointer"] = members * windows.n_times + times
        allowed = np.zeros(len(windows.members) * windows.n_times, bool)
        for stretch in windows.train.stretches():
            allowed[stretch.start : stretch.stop - 1] = True
        kept = (members >= 0) & (known[times] == seconds) & allowed[places]
        self._columns = {name: values[kept][-self._capacity :] for name, values in columns.items()}


def _seconds(windows: "Windows") -> np.ndarray:
    return np.asarray(windows._entry.header.times)
