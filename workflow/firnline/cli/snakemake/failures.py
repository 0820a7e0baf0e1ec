"""How much of a job's failure a launch prints. The job's log has all of it."""

import re
from collections import Counter

from firnline.core.records.releases import CALLS_FOLDER

_EXAMPLES = 3
_FIRST_LINES = 10
_LATER_LINES = 2
_OWN_FRAME = re.compile(
    rf'(?m)^([ |]*)  File "[^"\n]*(?:{CALLS_FOLDER}|importlib).*\n(?:\1    .*\n)*'
)
_CARETS = re.compile(r"(?m)^[ |]*[~^]+\n")


class FailureTexts:
    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._repeats: Counter[str] = Counter()

    def shortened(self, title: str, text: str, is_one_of_many: bool) -> str | None:
        """A failure like an earlier one keeps its cause and its log, but not its traceback.

        Among many runs it soon is None, since progress counts it and the launch ends by naming it.
        """
        first, *rest = _CARETS.sub("", _OWN_FRAME.sub("", text)).split("\n")
        logs = [line for line in rest if line.startswith("Log: ")]
        if not logs or len(rest) == 1:
            return text
        shape = re.sub(r"\S*/\S*|\[.*?\]|[\d.]+", "", "\n".join(rest))
        if (earlier := self._first.setdefault(shape, title)) != title:
            self._repeats[shape] += 1
            is_told = not is_one_of_many or self._repeats[shape] <= _EXAMPLES
            return f"{first} (as for {earlier}) {logs[-1]}" if is_told else None
        if is_one_of_many:
            most = _FIRST_LINES if len(self._first) == 1 else _LATER_LINES
            words = [line for line in rest if not line.lstrip(" |").startswith("Log: ")]
            rest = [*words[-most:], logs[-1]]
        return "\n".join([first, *rest])
