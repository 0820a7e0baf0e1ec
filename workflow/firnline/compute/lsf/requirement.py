"""Merging -R options, since not every scheduler takes several, nor a section twice."""

import itertools
import re

_SECTION = r"\s*(\w+)\[([^\]]*)\]"
_SECTIONS = f"(?:{_SECTION})+"
_CHOICE = rf"\s*\{{?{_SECTIONS}\s*\}}?(?:@\d+)?\s*"


def with_one_requirement(arguments: list[str]) -> list[str]:
    """Firnline's own -R comes first."""
    plain, choices, others = [], list[str](), []
    words = iter(arguments)
    for word in words:
        if word != "-R":
            others.append(word)
            continue
        given = next(words, "")
        # LSF takes what stands before the first section for `select`.
        bare = re.match(r"[^\[\]{}]*?(?=\s\w+\[|$)", given)
        text = (
            f"select[{bare[0].strip()}]{given[bare.end() :]}" if bare and bare[0].strip() else given
        )
        if re.fullmatch(rf"{_SECTIONS}\s*", text):
            plain.append(text)
        elif not choices and re.fullmatch(rf"{_CHOICE}(?:\|\|{_CHOICE})+", text):
            choices.append(text)
        else:
            others += ["-R", given]
    common = " ".join(plain)
    if choices:
        return ["-R", re.sub(_SECTIONS, lambda one: _merged(common + one[0]), choices[0]), *others]
    return ["-R", _merged(common), *others]


def _merged(text: str) -> str:
    sections: dict[str, list[str]] = {}
    for name, body in re.findall(_SECTION, text):
        sections.setdefault(name, []).append(body)
    if len(sections.get("select", [])) > 1:
        sections["select"] = [" && ".join(f"({body})" for body in sections["select"])]
    if usages := sections.get("rusage"):
        alternatives = itertools.product(*(body.split("||") for body in usages))
        sections["rusage"] = [" || ".join(map(_usage, alternatives))]
    ordered = sorted(sections.items(), key=lambda section: section[0] != "select")
    return " ".join(f"{name}[{':'.join(bodies)}]" for name, bodies in ordered)


def _usage(parts: tuple[str, ...]) -> str:
    """`:` ties terms to one duration, and `,` does not. A resource's first mention stands."""
    lasting, timed, seen = [], [], set()
    for group in ",".join(parts).split(","):
        amounts, timing = [], []
        for term in filter(None, map(str.strip, group.split(":"))):
            name = term.partition("=")[0].strip()
            if name in ("duration", "decay"):
                timing.append(term)
            elif name not in seen:
                seen.add(name)
                amounts.append(term)
        if not timing:
            lasting += amounts
        elif amounts:
            timed.append(":".join(amounts + timing))
    return ", ".join(filter(None, [":".join(lasting), *timed]))
