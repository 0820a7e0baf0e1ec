"""The metrics that a program printed."""

import re
from collections.abc import Mapping
from pathlib import Path

from firnline.train.calls.call import CallFailed

# A pattern such as `loss ([0-9.]+)` would pass over these, or cut them short. A format such
# as `6.4f` pads a nan.
_OTHER_NUMBERS = (
    r" *(?<![A-Za-z])[-+]?(?i:nan|infinity|inf)(?![A-Za-z_])"
    r"|(?:(?<!\w)-)?(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+"
    r"|(?<!\w)-(?:\d+\.?\d*|\.\d+)"
)
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(\(\?P<\w+>|\((?!\?))", re.DOTALL)


def _for_any_number(pattern: str) -> str:
    opening = next(token for token in _TOKEN.finditer(pattern) if token[1])
    if opening.start() == 0:  # With no words before it, any `inf` in the output would match.
        is_bare = pattern.endswith(")") and pattern.count(")") == 1
        if is_bare:
            return pattern
    return f"{pattern[: opening.end()]}{_OTHER_NUMBERS}|{pattern[opening.end() :]}"


def printed_metrics(log: Path, patterns: Mapping[str, str]) -> dict[str, float]:
    output = log.read_text(errors="replace") if patterns else ""
    output = re.sub(r"\x1b\[[0-9;]*[A-Za-z]|\x08", "", output)  # Colours and progress bars.
    metrics = {}
    for name, pattern in patterns.items():
        if matches := re.findall(_for_any_number(pattern), output, re.MULTILINE):
            try:
                metrics[name] = float(matches[-1].rstrip(",;"))
            except ValueError:
                raise CallFailed(
                    f"metrics_from.{name} matched '{matches[-1]:.60}', which is not a number. "
                    "Narrow the pattern"
                ) from None
    return metrics
