"""Pointers that remember their member, so that a sum cannot run into the next one unnoticed."""

from typing import Any, NamedTuple, Self

import numpy as np

from firnline.core.errors import FirnlineError


class Pointers(np.ndarray):
    """An int64 array in every other respect. It pickles and prints as a plain one."""

    n_times: int
    _sum: tuple[np.ndarray, ...] | None
    """After a sum: its values, and the member that each started in."""
    loop: Any = None
    """The `ReadAhead` whose current batch this is. What is made from the batch has none."""

    @classmethod
    def of(cls, values: np.ndarray, n_times: int, home: np.ndarray | None = None) -> Self:
        made = values.view(cls)
        made.n_times, made._sum = n_times, None if home is None else (np.array(values), home)
        return made

    @property
    def home(self) -> np.ndarray | None:
        """The member that each started in, unless a shuffle or the like has since moved them."""
        return self._sum[1] if self._sum and np.array_equal(self._sum[0], self) else None

    def __array_finalize__(self, other: Any) -> None:
        self.n_times, self._sum = getattr(other, "n_times", 0), None

    def __array_ufunc__(self, ufunc: Any, method: str, *given: Any, **options: Any) -> Any:
        def plain(values: Any) -> Any:
            return np.asarray(values) if isinstance(values, Pointers) else values

        others = [each for each in given if not isinstance(each, Pointers)]
        is_shift = method == "__call__" and len(given) == 2 and len(others) == 1
        is_shift = is_shift and (ufunc is np.add or (ufunc is np.subtract and given[0] is self))
        # Whoever adds a whole member's length means to go there.
        is_shift = is_shift and np.abs(np.asarray(others[0])).max(initial=0) < self.n_times
        home = self._home() if is_shift else None
        targets = options.get("out", ())
        options |= {"out": tuple(map(plain, targets))} if targets else {}
        result = getattr(ufunc, method)(*map(plain, given), **options)
        if home is None or not isinstance(result, np.ndarray) or result.dtype.kind != "i":
            return result
        return Pointers.of(result, self.n_times, np.broadcast_to(home, result.shape))

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        result = super().__array_function__(function, types, given, options)
        # `stack` and its kin come here too.
        if function is not np.concatenate or not given or options.get("out") is not None:
            return result
        if result.dtype.kind != "i" or not all(isinstance(each, Pointers) for each in given[0]):
            return result
        homes = function([each._home() for each in given[0]], *given[1:2], **options)
        return Pointers.of(result, self.n_times, homes)

    def _home(self) -> np.ndarray:
        home = self.home
        return np.asarray(self) // self.n_times if home is None else home

    def _alike(self, method: str, *arguments: Any, **options: Any) -> Any:
        result = getattr(super(), method)(*arguments, **options)
        if self._sum and isinstance(result, Pointers):
            result._sum = tuple(getattr(each, method)(*arguments, **options) for each in self._sum)
        return result

    def __getitem__(self, index: Any) -> Any:
        return self._alike("__getitem__", index)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self._alike("reshape", *shape, **options)

    def ravel(self, *order: Any, **options: Any) -> Any:
        return self._alike("ravel", *order, **options)

    def flatten(self, *order: Any, **options: Any) -> Any:
        return self._alike("flatten", *order, **options)

    def copy(self, *order: Any, **options: Any) -> Any:
        return self._alike("copy", *order, **options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class Places(NamedTuple):
    """Two arrays that broadcast together."""

    members: np.ndarray
    times: np.ndarray
    """Past the end of the time axis if a pointer has run off it."""


def places_of(pointers: Any, shape: tuple[int, ...]) -> Places:
    given, (members, n_times) = np.asarray(pointers), shape[:2]
    home = getattr(pointers, "home", None)
    own = np.clip(given // n_times, 0, members - 1) if home is None else home
    times = given - n_times * own
    if (times < 0).any():
        raise FirnlineError(
            f"Pointer {given[times < 0].flat[0]} lies before its member's first step."
        )
    return Places(np.asarray(own), np.asarray(times))


def within_member(pointers: Any, n_times: int, ahead: int = 0) -> np.ndarray:
    """The steps so far `ahead` of these, as a plain array."""
    given, home = np.asarray(pointers), getattr(pointers, "home", None)
    if home is None and not ahead:
        return given
    strayed = (given + ahead) // n_times != (given // n_times if home is None else home)
    if strayed.any():
        raise FirnlineError(
            f"Pointer {given[strayed].flat[0]} reaches past the steps of its member. If you add to "
            "a pointer, leave out a split's last windows, or set `horizon`."
        )
    return given + ahead
