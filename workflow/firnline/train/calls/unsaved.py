"""Whether a call's score belongs to weights that it did not save.

The watch notes where the scores stand at the first step after a save. It does so again if the call
then loads weights, and when a function returns. It also tells where the numbers came from that the
call returned, printed or wrote with its score.
"""

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from firnline.code.freezing.oversight import Event
from firnline.core.checks.training import UNSAVED_SCORE
from firnline.core.files import walk_files
from firnline.core.text import brief
from firnline.train.calls.call import Call, CallFailed, Context, JobFault
from firnline.train.calls.log_formats import reader_for
from firnline.train.calls.printed import last_line, parse_number, printed_metrics
from firnline.train.calls.score_report import ScoreReport, is_same
from firnline.train.calls.weights import is_like_weights, is_log
from firnline.train.lineage.models import Findings, Metrics


def unsaved_score(context: Context, call: Call, metrics: Metrics, events: list[Event]) -> Findings:
    """Whether it trained on after its last save, and got its score from then."""
    metric = context.settings.metric or ""
    saves = [event for event in events if event["kind"] in ("past save", "at save")]
    if (score := metrics.get(metric)) is None or not saves or saves[-1]["kind"] == "at save":
        return {}
    saved = saves[-1]
    last = _last_weights(call)
    is_restored = any(e["kind"] == "restored" and e["time"] > saved["time"] for e in events)
    if last is None or (last.stat().st_mtime > saved["time"] and not is_restored):
        return {}
    later = (e for e in events if e["kind"] == "left unsaved" and e["time"] > saved["time"])
    left = next(later, None)
    report, numbers = _report(context, score, events), saved["numbers"]
    # A log may lag behind the variables, for as long as it is buffered.
    if report.is_of_saved(numbers.values()) or any(is_same(n, score) for n in numbers.values()):
        return {}
    if context.settings.command:
        earlier = _logged(context, call, saved)
        is_unsaved = not left or score in _logged(context, call, left)
        mend = "have `metrics_from:` match the score of the saved weights, such as a best score"
    else:
        now = left["numbers"] if left else {}
        earlier = [numbers[name] for name in numbers if now.get(name) == score]
        is_unsaved = True
        mend = "return the score of the saved weights"
    if not earlier and report.is_unsaved(numbers.values()):
        text = (
            f"It trained on after it saved {last.name}, and got its {metric} from the later "
            "weights. Save those too, or load the saved ones before you score them."
        )
        return {UNSAVED_SCORE.name: text}
    if not (earlier and is_unsaved) or any(is_same(each, score) for each in earlier):
        return {}
    text = (
        f"{last.name} has the weights of {metric} {brief(earlier[0])}, and it trained on to "
        f"{brief(score)}. Save after the last step too, or {mend}."
    )
    return {UNSAVED_SCORE.name: text}


def earlier_score(context: Context, call: Call, metrics: Metrics, events: list[Event]) -> Findings:
    """Whether its score is from before its last steps, but all its weights from after."""
    score = metrics.get(context.settings.metric or "")
    if score is None or not (report := _report(context, score, events)).is_earlier():
        return {}
    files, last = _possible_weights(call), report.event["files"]
    # Keras does not tell to which file it saves.
    has_others = any(not _is_as_saved(file, last) for file in files) if last else len(files) > 1
    if has_others or report.has_other_origin(_line_of(context, call, report.event)):
        return {}
    text = (
        f"It reported a {context.settings.metric} from before its last steps, such as its best, "
        "but saved only its last weights. Report their score, or save the best weights too."
    )
    return {UNSAVED_SCORE.name: text}


def _report(context: Context, score: float, events: list[Event]) -> ScoreReport:
    """The last one, unless the score came from elsewhere."""
    event = max((e for e in events if e["kind"] == "score"), key=lambda e: e["time"], default={})
    with suppress(OSError, ValueError, CallFailed, JobFault):
        if "file" in event and list(_scores_in(context, Path(event["file"])))[-1:] != [score]:
            return ScoreReport({}, score)
        if "printed" not in event or parse_number(event["printed"]) == score:
            return ScoreReport(event, score)
    return ScoreReport({}, score)


def _line_of(context: Context, call: Call, event: Event) -> str:
    """That with which a program printed or wrote its score."""
    source = context.settings.metrics_from.get(context.settings.metric or "")
    log = event.get("file") or ("printed" in event and call.log)
    return last_line(Path(log), source if isinstance(source, str) else "(.+)") if log else ""


def _is_as_saved(file: Path, saved: dict[str, list[int]]) -> bool:
    status = file.stat()
    return saved.get(str(file.resolve())) == [status.st_ino, status.st_mtime_ns]


def _possible_weights(call: Call) -> set[Path]:
    return {
        folder / name
        for folder in (call.trial.checkpoint_dir, call.trial.work_dir)
        for name in walk_files(folder)
        if is_like_weights(name) or not (is_log(name) or name.endswith(".json"))
    }


def _last_weights(call: Call) -> Path | None:
    """An export may have any name, but is not tiny beside a checkpoint."""
    sizes = {file: file.stat().st_size for file in _possible_weights(call)}
    named = {file: size for file, size in sizes.items() if is_like_weights(file.name)}
    least = max(named.values(), default=math.inf) / 10
    files = (file for file, size in sizes.items() if file in named or size > least)
    return max(files, key=lambda file: file.stat().st_mtime, default=None)


def _logged(context: Context, call: Call, mark: Event) -> list[float]:
    """The last score in each log, as that was at the time."""
    found = []
    for name, extent in mark["logs"].items():
        log = Path(name)
        if log != call.log and not reader_for(log):
            continue
        # A log may be gone, or may have ended within a number.
        with (
            suppress(OSError, ValueError, CallFailed, JobFault),
            tempfile.NamedTemporaryFile(dir=call.log.parent, suffix=log.name) as then,
        ):
            with log.open("rb") as now:
                if "text" in extent:
                    then.write(extent["text"].encode())
                elif "lines" in extent:
                    then.writelines(islice(now, extent["lines"]))
                else:
                    shutil.copyfileobj(now, then)
                    then.truncate(extent["size"])
            then.flush()
            found += list(_scores_in(context, Path(then.name)))[-1:]
    return found


def _scores_in(context: Context, log: Path) -> Iterator[float]:
    metric = context.settings.metric or ""
    source = context.settings.metrics_from.get(metric)
    if isinstance(source, str):
        yield from printed_metrics(log, {metric: source}, lambda _: None).values()
    elif reader := reader_for(log):
        for each in reader(log, (source and source.name) or metric):
            if each.value is not None:
                yield parse_number(str(each.value))
