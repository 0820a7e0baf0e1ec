"""Whether a program would get, on its command line, what the sweep's records will say it got."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from firnline.code.freezing.freezer import Frozen
from firnline.core.checks import commands as checks
from firnline.core.checks.training import NOT_RESUMED, UNUSED_PARAM
from firnline.core.config.choices import possible_values
from firnline.core.config.params import is_number
from firnline.planning.stages.stage import Planning
from firnline.train.settings.commands import SOURCES, placeholder_places, placeholders, repeated
from firnline.train.settings.inline_code import code_places
from firnline.train.settings.sweeps import SweepConfig

Values = Mapping[str, list[Any]]
"""What each placeholder may be filled with."""

_FOLDERS = ("checkpoint_dir", "work_dir", "data_dir", *SOURCES)
# An argument that is one value. Hydra's `name={name}` is not among them, since Hydra reads JSON's
# words. A name in capitals is a variable's.
_WHOLE_VALUE = re.compile(r"(?:(--?[\w.-]+)=|[A-Z][A-Z\d_.]*=)?\{([\w.-]+?)(\.\.\.)?\}")
_OPTION = re.compile(r"--?[A-Za-z][\w.-]*")
_SPECIAL = re.compile(r"[^\w@%+=:,./-]")
_SPECIAL_IN_QUOTES = re.compile(r"""['"$`\\;&|<>()\n]""")
_SETS_GPUS = re.compile(r"""(?m)^[^#\n]*\bCUDA_VISIBLE_DEVICES=["']?[\d{]""")


def check_commands(
    sweep: SweepConfig, variants: list[dict[str, Any]], code: Frozen, planning: Planning
) -> None:
    values = possible_values(sweep.params)
    for variant in variants:
        for name, value in variant.items():
            values.setdefault(name, []).append(value)
    values = {name: [str(planning.results)] for name in _FOLDERS} | values
    for key, own in sweep.commands().items():
        words = [*(sweep.command or []), *own] if key == "resume_args" else own
        scripts = code_places(words)
        for place in range(len(words) - len(own), len(words)):
            word = words[place]
            if place not in scripts:
                as_text = list(_as_text(words[place - 1] if place else "", word, values))
                if re.match(r"(--?[\w.-]+=)?\$\{?\w+\}?/", word):
                    mend = "Write the path out, or start it with ~/."
                    as_text.append(f"no shell expands {word}. {mend}")
            else:
                as_text = list(_as_text_in_script(word, values))
                for finding in _as_code(word, values):
                    planning.refuse(checks.VALUE_AS_CODE, (key,), finding)
            for finding in as_text:
                planning.refuse(checks.VALUE_AS_TEXT, (key,), finding)
            if place in scripts and " " in word and repeated(word):
                fault = f"{{{repeated(word)[0]}...}} would repeat this whole script."
                planning.complain([((key,), f'{fault} Pass it after the script, and use "$@".')])
    if sweep.command:
        _check_use(sweep, code, planning)
        _check_gpus(sweep, code, planning)


def _as_text(before: str, word: str, values: Values) -> Iterator[str]:
    if not (match := _WHOLE_VALUE.fullmatch(word)):
        return
    joined_option, name, is_repeated = match.groups()
    has_option_before = word.startswith("{") and bool(_OPTION.fullmatch(before))
    option = joined_option or (before if has_option_before else f"--{name}")
    given = values.get(name, [])
    if any(value is False for value in given):
        yield (
            f"{name} may be false, and argparse takes the text 'false' for true. Write "
            f'"{{{name}?{option}}}" for a flag, "{{{name}?{option}=true:{option}=false}}" for '
            f'Click or a parser of your own, or "{{{name}?{option}=1:{option}=}}" for `type=bool`.'
        )
    if None in given and (has_option_before or not is_repeated):
        yield (
            f"{name} may be null, which a program takes for the text 'null'. Write "
            f'"{option}={{{name}...}}", which leaves the option out for null.'
        )
    lists = [value for value in given if isinstance(value, list)]
    if lists and not is_repeated:
        yield (
            f"{name} is a list, which would be the one argument {json.dumps(lists[0]):.60}. Write "
            f'"{{{name}...}}" for an argument per item, as `nargs` wants, or '
            f'"{option}={{{name}...}}" to repeat the option, as Click\'s `multiple` wants.'
        )


def _as_text_in_script(script: str, values: Values) -> Iterator[str]:
    """Only the values of options count, since `[ {flag} = true ]` is right."""
    words = [re.sub(r"""['";]""", "", word) for word in script.split()]
    for before, word in pairwise(words):
        if _OPTION.fullmatch(before) or word.startswith("-"):
            for finding in _as_text(before, word, values):
                yield f'{finding} Pass that after the script, and use "$@" in it.'


def _as_code(script: str, values: Values) -> Iterator[str]:
    for name, start in placeholder_places(script):
        special = _SPECIAL_IN_QUOTES if _ends_in_quotes(script[:start]) else _SPECIAL
        named = [given for each, given in values.items() if _is_within(each, name)]
        if text := next(filter(special.search, _texts(named)), None):
            yield (
                f"{{{name}}} stands in text that is run as code, so its value {text!r:.60} would "
                f"""be code too. Pass it as an argument, as in [bash, -c, 'echo "$1"', bash, """
                f'"{{{name}}}"] or with sys.argv after `python -c`. No argument of `ssh` or `eval` '
                "stays text, so have a script read the file $FIRNLINE_TRIAL there."
            )


def _ends_in_quotes(text: str) -> bool:
    try:
        shlex.split(text)
    except ValueError:
        return True
    return False


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)


def _is_within(name: str, group: str) -> bool:
    return f"{name}.".startswith(f"{group}.")


def _check_use(sweep: SweepConfig, code: Frozen, planning: Planning) -> None:
    """What a command is never told has no effect, whatever the records say."""
    words = [word for each in sweep.commands().values() for word in each]
    if code.reads_trial_file or any("FIRNLINE_TRIAL" in word for word in [*words, *sweep.setup]):
        return
    used = placeholders(words)
    for name, given in possible_values(sweep.params).items():
        is_mapping = any(isinstance(value, dict) for value in given)
        if is_mapping or any(_is_within(name, each) or _is_within(each, name) for each in used):
            continue
        # As in {name: small, width: 8}, a text may only name the values beside it.
        group = name.rpartition(".")[0]
        is_label = not any(map(is_number, given)) and any(_is_within(each, group) for each in used)
        if not is_label:
            finding = f"the command never gets this. Put {{{name}}} in it."
            planning.refuse(UNUSED_PARAM, ("params", name), finding)
    resumes = sweep.resumes and (sweep.generations or 1) > 1
    training = placeholders([*(sweep.command or []), *sweep.resume_args])
    if (resumes or sweep.init_from) and not (sweep.checkpoint or {*SOURCES} & {*training}):
        planning.refuse(
            NOT_RESUMED,
            ("command",),
            "it never gets {source_dir}, so it cannot resume. Add `resume_args:` or `checkpoint:`. "
            "If the program has no way to resume, use `scheduler: tpe`, or write `samples:` in "
            "place of `scheduler:`.",
        )


def _check_gpus(sweep: SweepConfig, code: Frozen, planning: Planning) -> None:
    """In Python the watch turns such numbers into the trial's own GPUs. Nothing does elsewhere."""
    resources, words = sweep.resources, sweep.command or []
    has_gpus = resources.gpus or (resources.per_trial and resources.per_trial.gpus)
    text = "\n".join([*words, *sweep.setup, *code.scripts.values()])
    has_python = "python" in text or any(n.endswith(".py") for n in code.planned.fingerprints)
    if has_gpus and not has_python and _SETS_GPUS.search(text):
        planning.refuse(
            checks.FIXED_GPU,
            ("command",),
            "it sets CUDA_VISIBLE_DEVICES, so it may take another trial's GPU. Remove that: each "
            "call sees only its own GPUs, numbered from 0.",
        )
