"""What the manifest and the report say about a finished store."""

from typing import Any

import numpy as np

from firnline.data.ingest.findings import Findings
from firnline.data.store.calendars import date_text, step_text
from firnline.data.store.layout import Header


def summarize(header: Header, present: np.ndarray, size: int) -> dict[str, Any]:
    return {
        "shape": dict(zip(("member", "time", "channel", "y", "x"), header.shape, strict=True)),
        "members": header.members,
        "channels": header.channels,
        "static": header.static_channels,
        "units": header.units,
        "grid": header.grid,
        "calendar": header.calendar,
        "period": [date_text(time, header.calendar) for time in header.times[[0, -1]]],
        "step": step_text(header.step_seconds) if header.step_seconds else None,
        "coverage": float(present.mean()),
        "bytes": size,
        "synthetic": header.synthetic,
    }


def describe_gaps(header: Header, present: np.ndarray) -> list[str]:
    def dates(first: int, last: int) -> str:
        texts = dict.fromkeys(date_text(header.times[t], header.calendar) for t in (first, last))
        return " to ".join(texts)

    found = Findings()
    for name, steps in zip(header.members, present, strict=True):
        have, member = np.flatnonzero(steps), f"member {name}"
        if not have.size:
            found.add("All values are missing.", member)
            continue
        if have[0] > 0 or have[-1] < len(steps) - 1:
            whole = dates(0, len(steps) - 1)
            found.add(f"Covers only {dates(have[0], have[-1])} of {whole}.", member)
        if (gaps := np.flatnonzero(np.diff(have) > 1)).size:
            found.add(
                f"{have[-1] - have[0] + 1 - len(have)} step(s) are missing in {len(gaps)} gap(s), "
                f"first {dates(have[gaps[0]] + 1, have[gaps[0] + 1] - 1)}.",
                member,
            )
    return found.messages()
