"""Keeping this call's settings in a torch optimizer that loads its source's state.

Only what differs from the source's call is written, so all else resumes bit for bit.
"""

from __future__ import annotations

import bisect
import math
import weakref
from typing import Any, Callable

from .params import is_same
from .steps import Steps, Tracked

Group = dict  # One of `param_groups`.

_USUAL = ("momentum", "weight_decay", "betas", "eps", "dampening", "alpha", "rho", "nesterov")
_RATES = ("lr", "initial_lr", "max_lr", "min_lr")
# What a schedule derives from the settings, and would take back from the source's state.
_DERIVED = ("base_lrs", "max_lrs", "min_lrs", "eta_min", "base_momentums", "max_momentums")
_DERIVED_BY_TIMM = ("base_values", "lr_min", "warmup_lr_init", "warmup_steps")
_PROGRESS = ("last_epoch", "T_cur", "T_i", "best", "num_bad_epochs", "cooldown_counter")


def _plain(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        items = [_plain(item) for item in value]
        return items if items and None not in items else None
    if isinstance(value, (bool, int, float)):
        return value if abs(value) < float("inf") else None
    is_one_number = hasattr(value, "item") and all(
        size == 1 for size in getattr(value, "shape", [0])
    )
    return _plain(float(value.item())) if is_one_number else None


def settings_of(group: Group) -> dict[str, Any]:
    found = {str(key): _plain(value) for key, value in group.items() if key != "params"}
    return {
        key: value
        for key, value in found.items()
        if value is not None and (key == "nesterov" or not isinstance(value, bool))
    }


def _write(group: Group, key: str, value: Any) -> None:
    if hasattr(group.get(key), "fill_"):
        group[key].fill_(value)
    else:
        group[key] = tuple(value) if isinstance(value, list) else value


def _has_gradient(optimizer: Any) -> bool:
    return any(p.grad is not None for group in optimizer.param_groups for p in group["params"])


class _Known(Tracked):
    def __init__(self, place: int) -> None:
        super().__init__(place)
        self.saved: set[str] = set()
        self.schedules: list[Any] = []
        self.moves: dict[int, _Move] = {}
        self.predates_model = False


class _Move:
    """A group's rate on its way from the source's base rate to this call's."""

    def __init__(self, rate: float, old: float, new: float) -> None:
        self.rate, self.old, self.new = rate, old, new
        self.written = rate


class Optimizers(Steps):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._known: Any = weakref.WeakKeyDictionary()
        self._sources: Any = weakref.WeakKeyDictionary()
        self._loading: list[Any] = []
        self._count = 0

    def _of(self, optimizer: Any) -> _Known:
        if optimizer not in self._known:
            self._known[optimizer] = _Known(self._count)
            self._count += 1
        return self._known[optimizer]

    def add_group(self, optimizer: Any, proceed: Callable[[], Any]) -> None:
        proceed()
        self._of(optimizer).built.append(settings_of(optimizer.param_groups[-1]))

    def save(self, optimizer: Any, proceed: Callable[[], Any]) -> Any:
        self._of(optimizer).saved.add(repr(list(map(settings_of, optimizer.param_groups))))
        return proceed()

    def load_module(self, module: Any, proceed: Any) -> Any:
        """A program may catch the error, or pass `strict=False`, and train from scratch."""
        if self._stepped or not self._orders["has_source"]:
            return self.load_weights(module, proceed)
        try:
            keys = proceed()
        except Exception:
            self._report("weights", fit=False)
            raise
        if state := proceed.args[1] if len(proceed.args) > 1 else proceed.keywords["state_dict"]:
            self._report("weights", fit=len(state) > len(keys.unexpected_keys))
        return keys

    def load_model(self, kind: Any, proceed: Callable[[], Any]) -> Any:
        """A whole one, which an optimizer that was built before does not hold."""
        for known in list(self._known.values()):
            known.predates_model = bool(known.built)
        return self.load_weights(kind, proceed)

    def step(self, optimizer: Any, has_closure: bool) -> None:
        known = self._of(optimizer)
        if known.predates_model and not (known.steps or has_closure or _has_gradient(optimizer)):
            return

        def settings() -> list[dict[str, Any]]:
            return list(map(settings_of, optimizer.param_groups))

        # A warm-up may begin at zero, and a distributed checkpoint takes an empty step to load.
        is_empty = not known.steps and all(group.get("lr") == 0 for group in settings())
        if not (is_empty and any(group.get("lr") for group in known.built)):
            self.stepping(optimizer, {})
            self.count(known, type(optimizer).__name__, settings)

    def unpickle(self, optimizer: Any, proceed: Callable[[], Any]) -> None:
        """Nothing tells what this call would have built it with, so it can only be reported."""
        proceed()
        if optimizer not in self._known:
            self._of(optimizer).loaded = list(map(settings_of, optimizer.param_groups))

    def load(self, optimizer: Any, proceed: Callable[[], Any]) -> None:
        known = self._of(optimizer)
        present = list(map(settings_of, optimizer.param_groups))
        proceed()
        loaded = list(map(settings_of, optimizer.param_groups))
        if repr(loaded) in known.saved:  # This call's own state, as for early stopping.
            return
        known.loaded, known.moves = loaded, {}
        if not self._orders["reapply"] or len(known.built) != len(loaded):
            return
        earlier = self.earlier(type(optimizer).__name__, known)
        for index, group in enumerate(optimizer.param_groups):
            built, before = known.built[index], earlier[index] if earlier else None
            self._keep_settings(group, built, before)
            if "lr" in built and (move := self._keep_rate(group, present[index], built, before)):
                known.moves[index] = move
            added = {key: value for key, value in present[index].items() if key not in built}
            self._keep_added(group, added, known.moves.get(index))
        self._settle(optimizer)

    def _is_meant(self, *values: Any) -> bool:
        """Without a source the state is the program's own affair, unless it overrides a param."""
        flat = [v for value in values for v in (value if isinstance(value, list) else [value])]
        params = self._orders["values"]
        is_param = any(
            v == param or is_same(param, _plain(v)) for v in flat if v for param in params
        )
        return bool(self._orders["has_source"] or is_param)

    def _keep_settings(self, group: Group, built: Group, before: Group | None) -> None:
        for key, value in built.items():
            differs = value != before.get(key, value) if before else key in _USUAL
            if key in _RATES or not differs or not self._is_meant(value):
                continue
            if "max_momentum" in group and key in ("momentum", "betas"):  # A schedule cycles it.
                value = [group[key][0], *value[1:]] if key == "betas" else group[key]
            if _plain(group.get(key)) != value:
                _write(group, key, value)

    def _keep_added(self, group: Group, added: Group, move: _Move | None) -> None:
        """What the program put in a group after building it, such as a `base_lr` of its own."""
        for key, value in added.items():
            loaded = group.get(key)
            if key in _RATES or not isinstance(loaded, float) or not isinstance(value, float):
                continue
            follows_rate = move and math.isclose(value * move.old, loaded * move.new)
            if follows_rate or self.was_changed(value, loaded):
                group[key] = value

    def _keep_rate(
        self, group: Group, present: Group, built: Group, before: Group | None
    ) -> _Move | None:
        loaded = settings_of(group)
        rate, new = loaded["lr"], present.get("initial_lr", built["lr"])
        if "initial_lr" not in present and present["lr"] in self._orders["values"]:
            new = present["lr"]  # The program may have set it after building the optimizer.
        if "initial_lr" in loaded:
            old = loaded["initial_lr"]
            if "initial_lr" not in present and "max_lr" in loaded:
                # A one-cycle schedule is yet to be built. It starts at a share of its peak.
                new = old * new / (before["lr"] if before else loaded["max_lr"])
        elif before and new == built["lr"] and not (self._orders["is_retry"] and rate == new):
            old = before["lr"]
        elif self._orders["is_retry"] and not self._orders["has_source"]:
            return None  # The state may be an earlier attempt's, with a rate that has fallen since.
        else:
            old = rate
        if not self._is_meant(built["lr"], new, present.get("max_lr")):
            return None
        for key in _RATES[1:]:
            if key in loaded and old != new:
                scaled = loaded[key] / old * new if old else new
                _write(group, key, present.get(key, scaled))
        return _Move(rate, old, new)

    def add_schedule(self, schedule: Any, proceed: Callable[[], Any]) -> None:
        proceed()
        known = self._of(schedule.optimizer)
        if not any(each() is schedule for each in known.schedules):
            known.schedules.append(weakref.ref(schedule))
        if schedule.__dict__.get("last_epoch", 0) > 0:
            self._settle(schedule.optimizer)

    def load_schedule(self, schedule: Any, proceed: Callable[[], Any]) -> None:
        present, is_inner = dict(vars(schedule)), schedule in self._loading
        self._loading.append(schedule)  # Its class may call the method of its base class.
        try:
            proceed()
        finally:
            self._loading.pop()
        if is_inner or not self._orders["reapply"]:
            return
        loaded = self._sources[schedule] = dict(vars(schedule))
        has_moved = self._is_meant(present.get("base_lrs", []), present.get("max_lrs", []))
        has_moved = has_moved or bool(self._of(schedule.optimizer).moves)
        derived = _DERIVED_BY_TIMM if "base_values" in present else _DERIVED
        for key, value in present.items():
            is_setting = type(value) in (int, float) and key[0] != "_" and key not in _PROGRESS
            if (key in derived and has_moved) or (
                is_setting and self.was_changed(value, loaded.get(key))
            ):
                setattr(schedule, key, value)
        old, new = _plain(loaded.get("base_lrs")), _plain(vars(schedule).get("base_lrs"))
        last = vars(schedule).get("_last_lr")  # A class with a `step` of its own may keep none.
        if last and old != new and all(old):
            schedule._last_lr = [last[i] / old[i] * new[i] for i in range(len(old))]
        self._settle(schedule.optimizer)

    def was_changed(self, value: Any, loaded: Any) -> bool:
        """Whether a param went from the loaded value to this one, as a searched `gamma` does."""
        return self._orders["reapply"] and [loaded, value] in self._orders["changes"].values()

    def _settle(self, optimizer: Any) -> None:
        """The optimizer and its schedule are loaded in either order, so this follows each."""
        known = self._of(optimizer)
        schedules = list(filter(None, (each() for each in known.schedules)))
        active = _active(schedules)
        for index, move in known.moves.items():
            group = optimizer.param_groups[index]
            if float(group["lr"]) != move.written:
                continue  # The program has set it since.
            _write(group, "lr", self._moved(move, index, active))
            move.written = float(group["lr"])
        has_moved = any(move.written != move.rate for move in known.moves.values())
        for schedule in schedules if has_moved else ():
            schedule._last_lr = [float(group["lr"]) for group in optimizer.param_groups]

    def _moved(self, move: _Move, index: int, active: list[Any]) -> float:
        """The rate that lies as far along the new schedule as the source's did along the old."""
        old, new = (0.0, move.old), (0.0, move.new)
        for schedule in active:
            now, then = vars(schedule), self._sources.get(schedule, vars(schedule))
            floor = "lr_min" if "base_values" in now else "eta_min"
            if floor in now and move.rate >= then[floor]:  # A warm-up may be below it.
                old, new = (then[floor], move.old), (now[floor], move.new)
            elif "max_lrs" in now:
                old, new = (then["max_lrs"][index], move.old), (now["max_lrs"][index], move.new)
        if old == new:
            return move.rate
        if move.rate == old[1] or old[0] == old[1]:
            return move.new
        return float(new[0] + (move.rate - old[0]) / (old[1] - old[0]) * (new[1] - new[0]))


def _active(schedules: list[Any]) -> list[Any]:
    """Without those of a sequence whose turn it is not."""
    idle = []
    for each in schedules:
        if hasattr(each, "_milestones"):
            turn = bisect.bisect_right(each._milestones, each.last_epoch)
            idle += [inner for index, inner in enumerate(each._schedulers) if index != turn]
    return [each for each in schedules if each not in idle]
