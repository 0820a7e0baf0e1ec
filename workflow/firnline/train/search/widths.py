"""How many trials each generation has."""

import math
from collections.abc import Iterator

from firnline.core.config.document import Problem
from firnline.train.settings.sweeps import SweepConfig

_FINALISTS = 4


def width(sweep: SweepConfig, generation: int) -> int:
    cuts = (left for after, left in (sweep.survivors or {}).items() if after < generation)
    return min([sweep.population or 1, *cuts])


def by_thirds(population: int) -> dict[int, int]:
    """A third go on after generations 1, 3, 9 and so on, until few are left.

    It does not depend on `generations`, so that raising those continues the run.
    """
    survivors: dict[int, int] = {}
    while population > _FINALISTS or not survivors:
        population = math.ceil(population / 3)
        survivors[3 ** len(survivors)] = population
    return survivors


def spread_evenly(sweep: SweepConfig, generation: int) -> int:
    """The calls that `survivors` allows, spent on trials that all train for the planned length.

    A control that started as wide, and stopped trials blindly, would be too easy to beat.
    """
    planned = sweep.decay_over
    if not planned or generation > planned:
        return width(sweep, generation)
    whole, rest = divmod(sum(width(sweep, g) for g in range(1, planned + 1)), planned)
    return whole + (generation <= rest)


def problems(sweep: SweepConfig) -> Iterator[Problem]:
    before = sweep.population or math.inf
    for after, left in sorted((sweep.survivors or {}).items()):
        if left > before:
            fault = f"{left} trials cannot go on where there are {before}. Numbers can only fall."
            yield ("survivors", str(after)), fault
        before = left
