"""Wrapping a library's methods so that they tell the watch. Between calls they pass through."""

from __future__ import annotations

import functools
from typing import Any, Callable, Generic, TypeVar

T = TypeVar("T")


class Hooks(Generic[T]):
    """One library's. Each call has an observer of the given kind, which the handlers are given."""

    def __init__(self, current: Callable[[], Any], kind: Callable[..., T]) -> None:
        self.current = current
        self._kind = kind

    def observer(self) -> T | None:
        watch = self.current()
        if watch is None or watch.orders["optimizers"] is None:
            return None
        if self._kind not in watch.observers:
            orders = watch.orders["optimizers"]
            watch.observers[self._kind] = self._kind(orders, watch.script, watch.report)
        observer: T = watch.observers[self._kind]
        return observer

    def around(self, owner: type, name: str, handler: Callable[[T, Any, Any], Any]) -> None:
        """The handler gets the observer, the instance, and a partial that makes the usual call."""
        found, get_observer = vars(owner).get(name), self.observer
        original = getattr(found, "__func__", found)
        if original is None or hasattr(original, "_is_watched"):
            return

        @functools.wraps(original)
        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            proceed = functools.partial(original, self, *arguments, **keywords)
            observer = get_observer()
            return handler(observer, self, proceed) if observer else proceed()

        vars(method)["_is_watched"] = True
        setattr(owner, name, classmethod(method) if isinstance(found, classmethod) else method)
