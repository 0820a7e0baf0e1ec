"""The places where torch and its libraries tell the watch what they do.

Between calls they only pass through.
"""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

from .optimizers import Optimizers


class Hooks:
    def __init__(self, current: Callable[[], Any]) -> None:
        self._current = current

    def install(self, module: Any) -> None:
        if module.__name__ == "torch":
            self._watch_torch(module)
        elif hasattr(module, "LightningCLI"):
            self._around(module.LightningCLI, "_parse_ckpt_path", _keep_command_line)
        elif hasattr(module, "Scheduler"):  # timm's.
            self._watch_schedule(module.Scheduler)

    def _optimizers(self) -> Optimizers | None:
        watch = self._current()
        if watch is None or watch.orders["optimizers"] is None:
            return None
        if watch.optimizers is None:
            watch.optimizers = Optimizers(watch.orders["optimizers"], watch.script, watch.report)
        return watch.optimizers

    def _around(self, owner: type, name: str, handler: Callable[..., Any]) -> None:
        original, optimizers = vars(owner).get(name), self._optimizers
        if original is None or hasattr(original, "_is_watched"):
            return

        @functools.wraps(original)
        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            proceed = functools.partial(original, self, *arguments, **keywords)
            known = optimizers()
            return handler(known, self, proceed) if known else proceed()

        vars(method)["_is_watched"] = True
        setattr(owner, name, method)

    def _watch_schedule(self, kind: type) -> None:
        self._around(kind, "__init__", self._add_schedule)
        self._around(kind, "load_state_dict", Optimizers.load_schedule)

    def _add_schedule(self, known: Optimizers, schedule: Any, proceed: Callable[[], Any]) -> None:
        for kind in type(schedule).__mro__:  # A user's class may load its state by itself.
            self._around(kind, "load_state_dict", Optimizers.load_schedule)
        known.add_schedule(schedule, proceed)

    def _watch_torch(self, torch: Any) -> None:
        if not hasattr(torch, "optim") or hasattr(torch.optim, "_is_watched"):
            return
        torch.optim._is_watched = True
        self._around(torch.optim.Optimizer, "add_param_group", Optimizers.add_group)
        self._around(torch.optim.Optimizer, "state_dict", Optimizers.save)
        self._around(torch.optim.Optimizer, "load_state_dict", Optimizers.load)
        for each in filter(_is_schedule, vars(torch.optim.lr_scheduler).values()):
            self._watch_schedule(each)

        def before_step(optimizer: Any, *_: Any) -> None:
            # A compiled step must not trace the watch.
            if not is_compiling() and (known := self._optimizers()):
                known.step(optimizer)

        is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)
        module = __import__("torch.optim.optimizer", fromlist=["Optimizer"])
        if hasattr(module, "register_optimizer_step_pre_hook"):  # Since torch 2.0.
            module.register_optimizer_step_pre_hook(before_step)

        save = torch.save

        @functools.wraps(save)
        def guarded_save(obj: Any, f: Any, *arguments: Any, **keywords: Any) -> Any:
            """torch opens a named file in C++, where no audit hook sees it."""
            if (watch := self._current()) and isinstance(f, (str, os.PathLike)):
                watch.files.before_writing(os.path.abspath(f))
            return save(obj, f, *arguments, **keywords)

        torch.save = torch.serialization.save = guarded_save


def _keep_command_line(known: Optimizers, cli: Any, proceed: Callable[[], Any]) -> None:
    """LightningCLI puts the settings in `--ckpt_path` over those that it was called with."""
    given = dict(cli.config.items())
    proceed()
    for key, value in given.items():
        if known.was_changed(value, cli.config.get(key)):
            cli.config[key] = value


def _is_schedule(value: Any) -> bool:
    is_own = isinstance(value, type) and value.__module__ == "torch.optim.lr_scheduler"
    return is_own and hasattr(value, "load_state_dict")
