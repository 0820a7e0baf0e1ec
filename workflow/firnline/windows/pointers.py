"""Pointers that remember their member, so that a sum cannot run into the next one unnoticed."""

from typing import Any, Self

import numpy as np

from firnline.errors import FirnlineError


class Pointers(np.ndarray):
    """An int64 array in every other respect. It pickles and prints as a plain one."""

    n_times: int
    home: np.ndarray | None
    """After a sum, the member that each started in."""

    @classmethod
    def of(cls, values: np.ndarray, n_times: int, home: np.ndarray | None = None) -> Self:
        made = values.view(cls)
        made.n_times, made.home = n_times, home
        return made

    def __array_finalize__(self, other: Any) -> None:
        self.n_times, self.home = getattr(other, "n_times", 0), None

    def __array_ufunc__(self, ufunc: Any, method: str, *given: Any, **options: Any) -> Any:
        def plain(values: Any) -> Any:
            return np.asarray(values) if isinstance(values, Pointers) else values

        others = [each for each in given if not isinstance(each, Pointers)]
        is_shift = method == "__call__" and len(given) == 2 and len(others) == 1
        is_shift = is_shift and (ufunc is np.add or (ufunc is np.subtract and given[0] is self))
        # Whoever adds a whole member's length means to go there.
        is_shift = is_shift and np.abs(others[0]).max(initial=0) < self.n_times
        home = self._home() if is_shift else None
        targets = options.get("out", ())
        options |= {"out": tuple(map(plain, targets))} if targets else {}
        result = getattr(ufunc, method)(*map(plain, given), **options)
        if home is None or not isinstance(result, np.ndarray) or result.dtype.kind != "i":
            return result
        return Pointers.of(result, self.n_times, np.broadcast_to(home, result.shape))

    def _home(self) -> np.ndarray:
        return np.asarray(self) // self.n_times if self.home is None else self.home

    def _alike(self, method: str, *arguments: Any, **options: Any) -> Any:
        result = getattr(super(), method)(*arguments, **options)
        if self.home is not None and isinstance(result, Pointers):
            result.home = getattr(self.home, method)(*arguments, **options)
        return result

    def __getitem__(self, index: Any) -> Any:
        return self._alike("__getitem__", index)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self._alike("reshape", *shape, **options)

    def ravel(self, *order: Any, **options: Any) -> Any:
        return self._alike("ravel", *order, **options)

    def flatten(self, *order: Any, **options: Any) -> Any:
        return self._alike("flatten", *order, **options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def times_of(pointers: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Each one's place on the time axis, which lies past its end if the pointer has run off it."""
    given, (members, n_times) = np.asarray(pointers), shape[:2]
    home = getattr(pointers, "home", None)
    times = given - n_times * (np.clip(given // n_times, 0, members - 1) if home is None else home)
    if (times < 0).any():
        raise FirnlineError(
            f"Pointer {given[times < 0].flat[0]} lies before its member's first step."
        )
    return np.asarray(times)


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
