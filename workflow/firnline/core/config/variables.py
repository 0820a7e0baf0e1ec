"""The `environment:` setting: variables whose values reach the job and are part of the key."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from firnline.core.config.values import Text

_SET_FOR_EACH_JOB = re.compile(
    r"(FIRNLINE|LSB|LS|SLURM|RAY)_\w+|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|MASTER_PORT|PYTHONPATH|PWD"
    r"|(OMP|MKL|OPENBLAS)_NUM_THREADS"
)
_CREDENTIAL = (
    r"(?i)(key|token|secrets?|passw(or)?d|_pass|credentials?|auth(orization)?)(?![a-z])"
    r"|://[^/\s]+@"  # The login in a URL.
    r"|[a-z0-9]{32}"
)
WITHHELD = "(withheld)"


def _with_values(written: Any) -> dict[str, Any] | None:
    """A list of names takes this process's values. A plan stores the mapping that results."""
    names = list(written) if isinstance(written, list | dict) else [written]
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError(f"'{name}' is not the name of a variable. Write it as in [SCALE].")
        if _SET_FOR_EACH_JOB.fullmatch(name):
            raise ValueError(f"{name} is set anew for each job. Remove it.")
    values = written if isinstance(written, dict) else os.environ
    return {name: values.get(name) for name in sorted(names)} or None


Variables = Annotated[
    dict[str, Text | None] | None,
    BeforeValidator(lambda written: None if written is None else _with_values(written)),
    WithJsonSchema({"type": ["array", "string", "object"]}),
]


def may_be_secret(text: str) -> bool:
    """Whether it names a credential, or looks like one."""
    return bool(re.search(_CREDENTIAL, text))


def without_secrets(name: str, value: Any) -> Any:
    """The setting of this dotted name, for others to see. A variable's value is in no config."""
    if isinstance(value, dict):
        return {key: without_secrets(f"{name}.{key}", each) for key, each in value.items()}
    *above, variable = name.split(".")
    if above[-1:] == ["environment"] and value and may_be_secret(f"{variable}={value}"):
        return WITHHELD
    return value


def set_variables(values: Mapping[str, str | None]) -> None:
    """In this process. None unsets one."""
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
