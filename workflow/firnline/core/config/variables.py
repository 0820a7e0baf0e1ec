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


def set_variables(values: Mapping[str, str | None]) -> None:
    """In this process. None unsets one."""
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
