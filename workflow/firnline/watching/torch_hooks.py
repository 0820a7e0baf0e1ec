"""The places where torch tells the watch what it does. Between calls they only pass through."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

from .optimizers import Optimizers


def install(torch: Any, current: Callable[[], Any]) -> None:
    if not hasattr(torch, "optim") or hasattr(torch.optim, "_is_watched"):
        return
    torch.optim._is_watched = True

    def optimizers() -> Optimizers | None:
        watch = current()
        if watch is None or watch.orders["optimizers"] is None:
            return None
        if watch.optimizers is None:
            watch.optimizers = Optimizers(watch.orders["optimizers"], watch.script, watch.report)
        return watch.optimizers

    def around(owner: type, name: str, handler: Callable[..., Any]) -> None:
        original = vars(owner)[name]

        @functools.wraps(original)
        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            proceed = functools.partial(original, self, *arguments, **keywords)
            known = optimizers()
            return handler(known, self, proceed) if known else proceed()

        setattr(owner, name, method)

    around(torch.optim.Optimizer, "add_param_group", Optimizers.add_group)
    around(torch.optim.Optimizer, "state_dict", Optimizers.save)
    around(torch.optim.Optimizer, "load_state_dict", Optimizers.load)
    for each in set(filter(_is_schedule, vars(torch.optim.lr_scheduler).values())):
        if "__init__" in vars(each):
            around(each, "__init__", Optimizers.add_schedule)
        if "load_state_dict" in vars(each):
            around(each, "load_state_dict", Optimizers.load_schedule)

    def before_step(optimizer: Any, *_: Any) -> None:
        # A compiled step must not trace the watch.
        if not is_compiling() and (known := optimizers()):
            known.step(optimizer)

    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)
    module = __import__("torch.optim.optimizer", fromlist=["Optimizer"])
    if hasattr(module, "register_optimizer_step_pre_hook"):  # Since torch 2.0.
        module.register_optimizer_step_pre_hook(before_step)

    save = torch.save

    @functools.wraps(save)
    def guarded_save(obj: Any, f: Any, *arguments: Any, **keywords: Any) -> Any:
        """torch opens a named file in C++, where no audit hook sees it."""
        if (watch := current()) and isinstance(f, (str, os.PathLike)):
            watch.files.before_writing(os.path.abspath(f))
        return save(obj, f, *arguments, **keywords)

    torch.save = torch.serialization.save = guarded_save


def _is_schedule(value: Any) -> bool:
    is_own = isinstance(value, type) and value.__module__ == "torch.optim.lr_scheduler"
    return is_own and hasattr(value, "load_state_dict")
