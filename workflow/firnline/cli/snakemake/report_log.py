"""What `snakemake --report` prints: one line for all its files, in place of one for each."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from snakemake.logging import logger

from firnline.core.text import printable

_ADDED = re.compile(r"Adding (.*) \([^()]*\)\.")
# Snakemake has no record of a job that outlived its launch. The result's manifest has one.
_ROUTINE_STARTS = ("Missing metadata for file ", "Building DAG of jobs")
_MOST_NAMED = 30


@contextmanager
def quiet_report(is_verbose: bool) -> Iterator[None]:
    added: list[str] = []

    def is_news(record: logging.LogRecord) -> bool:
        text = str(record.msg)
        if match := _ADDED.fullmatch(text):
            added.append(match[1])
        return is_verbose or not (match or text.startswith(_ROUTINE_STARTS))

    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)
    if names := list(dict.fromkeys(added)):
        listed = ", ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            listed += " and others"
        logger.info(printable(f"It holds {len(added):,} files, named {listed}."))
