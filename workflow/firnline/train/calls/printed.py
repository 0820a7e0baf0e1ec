"""The metrics that a program printed."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from firnline.train.calls.call import CallFailed, JobFault

WINDOW_BYTES = 2 << 20
LONGEST_MATCH = 1 << 19
"""A log is searched in windows that overlap by this many bytes, so that memory stays flat."""

# A pattern such as `loss ([0-9.]+)` would pass over these, or cut them short. A format such
# as `6.4f` pads a nan.
_OTHER_NUMBERS = (
    r" *(?<![A-Za-z])[-+]?(?i:nan|infinity|inf)(?![A-Za-z_])"
    r"|(?:(?<!\w)-)?(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+"
    r"|(?<!\w)-(?:\d+\.?\d*|\.\d+)"
)
_THOUSANDS = r"[1-9]\d{0,2}(?:[,'_\xa0\u202f]\d{3})+(?:\.\d+)?"
_DECIMAL_COMMA = r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+),\d+"
# As other languages and locales print it. Fortran leaves out the E before a third digit.
_ANY_NUMBER = re.compile(
    r"(?:(?<![\w.-])[-\u2212])?(?<![\d.])"
    rf"(?:(?<!\d,)(?:{_THOUSANDS}|{_DECIMAL_COMMA})(?![.,]?\d)|0\.\d+[-+]\d{{3}}\b"
    r"|\d+(?:\.\d+)?|\.\d+)"
    r"(?:\.?[eEdDf][-+]?\d+(?![A-Za-z])| ?[x\xd7*] ?10\^[-+]?\d+|[kM]\b)?"
)
_SPELLINGS = {
    # What `(\S+)` takes with a number, as of tensor(0.5), '0.5', and a progress bar's loss=0.5].
    r"""^(tensor\(|array\(|np\.\w+\(|['"])|[]})'"%,;.]+$""": "",
    "\u2212": "-",
    r"(?<=[\d.])([dDf]| ?[x\xd7*] ?10\^)(?=[-+]?\d)": "e",
    r"^(-?0\.\d+)([-+]\d{3})$": r"\1e\2",
    r"(?<=\d)k$": "e3",
    r"(?<=\d)M$": "e6",
}
_NEARBY = 60
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(\(\?P<\w+>|\((?!\?))", re.DOTALL)


def parse_number(text: str) -> float:
    """Raises ValueError unless it has one reading, which `1,234` has not."""
    with suppress(ValueError):
        return float(text)
    text = text.strip()
    for spelling, usual in _SPELLINGS.items():
        text = re.sub(spelling, usual, text)
    mantissa = re.sub(r"^[-+]|[eE][-+]?\d+$", "", text)
    has_thousands, has_comma = (re.fullmatch(p, mantissa) for p in (_THOUSANDS, _DECIMAL_COMMA))
    if has_thousands and not has_comma:
        return float(re.sub(r"[,'\s]", "", text))
    if has_comma and not has_thousands:
        return float(text.replace(".", "").replace(",", "."))
    return float(text)


def printed_metrics(
    log: Path, patterns: Mapping[str, str], refuse_cut: Callable[[str], None]
) -> dict[str, float]:
    """`refuse_cut` is told of each pattern that does not take the whole of its last number."""
    metrics: dict[str, float] = {}
    for text in _windows_from_the_end(log) if patterns else ():
        for name in patterns.keys() - metrics.keys():
            if match := _last_number(patterns[name], text):
                metrics[name] = _value(name, match[1])
            if printed := _missed_number(patterns[name], match, text):
                refuse_cut(
                    f"metrics_from.{name} does not take the whole of {printed}, which the command "
                    r"printed. Write (\S+) as its group."
                )
        if len(metrics) == len(patterns):
            break
    return {name: metrics[name] for name in patterns if name in metrics}


def last_line(log: Path, pattern: str) -> str:
    """The last one in which the pattern's group matches."""
    for text in _windows_from_the_end(log):
        if match := _last(pattern, text):
            return text[text.rfind("\n", 0, match.start(1)) + 1 :].partition("\n")[0]
    return ""


def _windows_from_the_end(log: Path) -> Iterator[str]:
    with log.open("rb") as file:
        size = log.stat().st_size
        for end in range(size, 0, LONGEST_MATCH - WINDOW_BYTES):
            file.seek(start := max(end - WINDOW_BYTES, 0))
            window = _with_newlines(file.read(end - start))
            # Half a line could match where the whole does not. The next window has the whole.
            first = window.find(b"\n", 0, LONGEST_MATCH // 2) + 1 if start else 0
            last = window.rfind(b"\n", -LONGEST_MATCH // 2) + 1 if end < size else 0
            yield plain_text(window[first : last or None])
            if not start:
                return


def _with_newlines(output: bytes) -> bytes:
    return output.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def plain_text(output: bytes) -> str:
    """Without colours, and with each state of a progress bar as a line."""
    text = _with_newlines(output).decode(errors="replace")
    return re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text).replace("\b", "")


def _extended(pattern: str, numbers: str) -> str:
    """The pattern with a group that takes these too."""
    opening = next(token for token in _TOKEN.finditer(pattern) if token[1])
    # With no words around it, any `inf` in the output would match.
    if opening.start() == 0 and pattern.endswith(")") and pattern.count(")") == 1:
        return pattern
    return f"{pattern[: opening.end()]}{numbers}|{pattern[opening.end() :]}"


def _last(pattern: str, text: str) -> re.Match[str] | None:
    last = None
    for match in re.finditer(pattern, text, re.MULTILINE):
        if match[1] is not None:
            last = match
    return last


def _last_number(pattern: str, text: str) -> re.Match[str] | None:
    match = _last(_extended(pattern, _OTHER_NUMBERS), text)
    return match and _wider(match, re.compile(pattern, re.MULTILINE))


def every_number(pattern: str, text: str, start: int) -> Iterator[re.Match[str]]:
    own = re.compile(pattern, re.MULTILINE)
    extended = re.compile(_extended(pattern, _OTHER_NUMBERS), re.MULTILINE)
    return (_wider(match, own) for match in extended.finditer(text, start) if match[1] is not None)


def _wider(match: re.Match[str], pattern: re.Pattern[str]) -> re.Match[str]:
    """The pattern's own group may take more of the number, as of -12,5."""
    own = pattern.match(match.string, match.start())
    if own and own.end(1) > match.end(1) and _ANY_NUMBER.fullmatch(own[1]):
        return own
    return match


def _value(name: str, text: str) -> float:
    try:
        return parse_number(text)
    except ValueError:
        if _ANY_NUMBER.fullmatch(text):
            fault = (
                f"metrics_from.{name} matched '{text}', whose comma may or may not mark thousands"
            )
            raise JobFault(f"{fault}. Read it from a file, or print it without a comma") from None
        raise CallFailed(
            f"metrics_from.{name} matched '{text:.60}', which is not a number. Narrow the pattern"
        ) from None


def _missed_number(pattern: str, match: re.Match[str] | None, text: str) -> str | None:
    """A number of which the last match took only a part, or a later one that it passed over."""
    lenient = _last(_extended(pattern, _ANY_NUMBER.pattern), text)
    if lenient and (not match or lenient.start(1) >= match.end()):
        is_plain = re.fullmatch(r"[\d.]+", lenient[1])  # The pattern may mean whole numbers only.
        if not is_plain:
            return lenient[1]
    if not match:
        return None
    start, end = match.span(1)
    for number in _ANY_NUMBER.finditer(text, max(start - _NEARBY, 0), end + _NEARBY):
        if number.start() < end and start < number.end():
            before, after = text[number.start() : start], text[end : number.end()]
            # A sign or a unit that the pattern spells out is left out on purpose.
            is_start_whole = not before or (before == "-" and "-(" in pattern)
            is_unit = after.isalpha() and f"){after}" in pattern
            if not (is_start_whole and (is_unit or re.fullmatch(r"(\.0+)?", after))):
                return number[0]
    return None
