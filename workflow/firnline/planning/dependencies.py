"""Refusing a launch whose results depend on something outside their keys that has changed."""

import os
from contextlib import suppress

from firnline.code.dependencies.record import Comparison, Dependencies
from firnline.core.checks.acceptance import record_accepted
from firnline.core.checks.check import Refusal
from firnline.core.text import printable
from firnline.planning.campaign import Campaign

_MOST_SHOWN = 10


def check_dependencies(campaign: Campaign, *, is_dry_run: bool = False) -> None:
    """A pinned or resumed result has no snapshot, and a launch looks at no live file for it."""
    comparison = Comparison(campaign.results, campaign.folder, os.environ)
    refusals: set[str] = set()
    for result in campaign.planned:
        record = Dependencies.of(result.folder) if result.snapshot else Dependencies()
        # The key of the hashes is private. A user who cannot read it cannot launch here either.
        with suppress(PermissionError):
            for check, finding in comparison.findings(record):
                text = check.refusal(finding)
                if check.name not in result.request.accept:
                    refusals.add(printable(f"{result.plan.section}/{result.plan.name}: {text}"))
                elif not is_dry_run:
                    record_accepted(result.folder, {check.name: text})
    if refusals:
        raise Refusal("\n".join(sorted(refusals)[:_MOST_SHOWN]))
