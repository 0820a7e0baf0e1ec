"""The places where torch and its libraries tell the watch what they do."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

from .hooks import Hooks
from .optimizers import Optimizers

MODULES = (
    "torch",
    "safetensors.torch",
    "transformers.modeling_utils",
    "timm.scheduler.scheduler",
    "lightning.pytorch.cli",
    "pytorch_lightning.cli",
)


def install(module: Any, current: Callable[[], Any]) -> None:
    hooks = Hooks(current, Optimizers)
    if module.__name__ == "torch":
        _watch_torch(module, hooks)
    elif hasattr(module, "save_file"):
        module.save_file = _watched_save(module.save_file, hooks)
    elif hasattr(module, "PreTrainedModel"):
        hooks.around(module.PreTrainedModel, "from_pretrained", Optimizers.load_model)
    elif hasattr(module, "LightningCLI"):
        hooks.around(module.LightningCLI, "_parse_ckpt_path", _keep_command_line)
    elif hasattr(module, "Scheduler"):  # timm's.
        _watch_schedule(module.Scheduler, hooks)


def _watch_schedule(kind: type, hooks: Hooks[Optimizers]) -> None:
    def add_schedule(known: Optimizers, schedule: Any, proceed: Callable[[], Any]) -> None:
        for each in type(schedule).__mro__:  # A user's class may load its state by itself.
            hooks.around(each, "load_state_dict", Optimizers.load_schedule)
        known.add_schedule(schedule, proceed)

    hooks.around(kind, "__init__", add_schedule)
    hooks.around(kind, "load_state_dict", Optimizers.load_schedule)


def _watch_torch(torch: Any, hooks: Hooks[Optimizers]) -> None:
    if not hasattr(torch, "optim") or hasattr(torch.optim, "_is_watched"):
        return
    torch.optim._is_watched = True
    hooks.around(torch.optim.Optimizer, "add_param_group", Optimizers.add_group)
    hooks.around(torch.optim.Optimizer, "state_dict", Optimizers.save)
    hooks.around(torch.optim.Optimizer, "load_state_dict", Optimizers.load)
    hooks.around(torch.optim.Optimizer, "__setstate__", Optimizers.unpickle)
    hooks.around(torch.nn.Module, "load_state_dict", Optimizers.load_module)
    for each in filter(_is_schedule, vars(torch.optim.lr_scheduler).values()):
        _watch_schedule(each, hooks)

    def before_step(optimizer: Any, arguments: Any, keywords: Any) -> None:
        has_closure = len(arguments) > 1 or keywords.get("closure") is not None
        if not is_compiling():
            note_step(optimizer, has_closure)
        # The watch cannot be traced, so it breaks the graph, which `fullgraph=True` forbids.
        elif _breaks_graph(optimizer):
            note_step_untraced(optimizer, has_closure)

    def note_step(optimizer: Any, has_closure: bool) -> None:
        if not is_capturing() and (known := hooks.observer()):
            known.step(optimizer, has_closure)

    def is_capturing() -> bool:
        """A step that goes into a CUDA graph does not run yet, and may not read a tensor."""
        return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())

    # Unlike `torch.compiler.disable`, this imports the compiler only when it is called.
    note_step_untraced = getattr(torch, "_disable_dynamo", lambda function: function)(note_step)
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)
    module = __import__("torch.optim.optimizer", fromlist=["Optimizer"])
    if hasattr(module, "register_optimizer_step_pre_hook"):  # Since torch 2.0.
        module.register_optimizer_step_pre_hook(before_step)

    save, load, model_type = _watched_save(torch.save, hooks), torch.load, torch.nn.Module
    checkpoint_types: tuple[type, ...] = (dict, model_type)

    @functools.wraps(save)
    def guarded_save(obj: Any, f: Any, *arguments: Any, **keywords: Any) -> Any:
        """torch opens a named file in C++, where no audit hook sees it."""
        nonlocal checkpoint_types
        if not isinstance(obj, checkpoint_types):  # Weights may be a list, or one tensor.
            checkpoint_types += (type(obj),)
        if (watch := hooks.current()) and isinstance(f, (str, os.PathLike)):
            watch.files.before_writing(os.path.abspath(f))
        return save(obj, f, *arguments, **keywords)

    @functools.wraps(load)
    def watched_load(*arguments: Any, **keywords: Any) -> Any:
        loaded = load(*arguments, **keywords)
        # Anything else is data, of which a call may load millions.
        if isinstance(loaded, checkpoint_types) and (known := hooks.observer()):
            known.read_file(arguments[0] if arguments else keywords["f"], loaded)
            for part in loaded.values() if type(loaded) is dict else (loaded,):
                if isinstance(part, model_type):
                    known.load_model(None, lambda: None)
        return loaded

    torch.save = torch.serialization.save = guarded_save
    torch.load = torch.serialization.load = watched_load


def _watched_save(save: Any, hooks: Hooks[Optimizers]) -> Any:
    @functools.wraps(save)
    def watched_save(*arguments: Any, **keywords: Any) -> Any:
        proceed = functools.partial(save, *arguments, **keywords)
        known = hooks.observer()
        saved, file, *_ = (*arguments, None, None)
        if known and type(saved).__name__.endswith("Storage"):  # This is how `pickle` saves one.
            return known.pickle_weights(proceed)
        return known.save_weights(saved, proceed, file) if known else proceed()

    vars(watched_save)["_is_watched"] = True
    return save if hasattr(save, "_is_watched") else watched_save


def _breaks_graph(optimizer: Any) -> bool:
    """torch's own steps do if they have this setting. That of a subclass need not."""
    is_of_torch: bool = type(optimizer).step.__module__.startswith("torch.optim.")
    return is_of_torch and "differentiable" in optimizer.defaults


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
