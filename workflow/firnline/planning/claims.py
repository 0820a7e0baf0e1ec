"""Which keys each live launch wants, so that `gc` spares them before their jobs exist.

launches/guard       held by a launch while it writes plans, and by `gc` while it decides
launches/ID.json     the keys of one launch
launches/ID.guard    held for as long as that launch lives
"""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from firnline.compute.batch.controllers import controller_status
from firnline.compute.batch.submitted import SubmittedFolder
from firnline.compute.jobs.spares import mend
from firnline.core.errors import FirnlineError
from firnline.core.files import replace_file
from firnline.core.locking import guard
from firnline.core.records.layout import restore
from firnline.core.records.models import FORMAT, Record, now
from firnline.planning.campaign import Campaign
from firnline.planning.launch import launch


class Claim(Record):
    format: int = FORMAT
    start: str
    keys: list[str]
    """Folders, relative to results/."""


def hold_results(results: Path, say: Callable[[str], None]) -> AbstractContextManager[None]:
    """While this is held, no launch starts and nothing is deleted."""
    return guard.hold(
        results / "launches" / "guard",
        lambda who: say(f"Waiting for {who}, which is launching or tidying in {results}"),
        signed=False,  # A launch with nothing to do leaves every file as it was.
    )


def live_claims(results: Path) -> list[tuple[Claim, str]]:
    """Each with who holds it. Writes nothing."""
    claims = []
    for file in sorted(results.glob("launches/*.json")):
        with suppress(FileNotFoundError):  # That launch has just ended.
            if who := guard.holder(file.with_suffix(".guard")):
                claims.append((Claim.read(file), who))
    for folder in SubmittedFolder.every(results):
        if not folder.outcome() and (status := controller_status(folder)).is_live:
            keys = [wanted.folder for wanted in folder.read().wanted]
            claims.append((Claim(start=status.start, keys=keys), f"its controller {status.state}"))
    return claims


@contextmanager
def launched(
    campaign: Campaign,
    say: Callable[[str], None],
    choose: Callable[[], Campaign] | None = None,
    *,
    is_on_cluster: bool = False,
) -> Iterator[Campaign]:
    """Launch, and claim the campaign's keys until the block ends or this process dies.

    `choose` narrows the campaign. It is called with the finished manifests in place, and while
    nothing can be deleted.
    """
    with ExitStack() as lifetime:
        with ExitStack() as start:
            with _unless_read_only(campaign):
                if campaign.planned:
                    start.enter_context(hold_results(campaign.results, say))
                for result in campaign.planned:
                    for line in mend(result.folder):
                        say(line)
                    restore(result.manifest)
            campaign = choose() if choose else campaign
            with _unless_read_only(campaign):
                if campaign.planned:
                    _claim(campaign, lifetime)
            for result in campaign.planned:
                if not result.snapshot and not result.folder.plan_file.exists():
                    raise FirnlineError(f"{result.folder.path} was deleted just now. Restore it.")
            campaign = launch(replace(campaign, is_on_cluster=is_on_cluster), say)
        yield campaign


@contextmanager
def _unless_read_only(campaign: Campaign) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Finished results may be read-only, and `launch` explains such a folder best.
        is_finished = all(result.finished for result in campaign.planned)
        if os.access(campaign.results, os.W_OK) and not is_finished:
            raise FirnlineError(
                f"Cannot write to {campaign.results}: {error}. Free some space, or mend the "
                "folder's permissions."
            ) from None


def _claim(campaign: Campaign, lifetime: ExitStack) -> None:
    folder = campaign.results / "launches"
    for earlier in folder.glob("*.guard"):
        if not guard.holder(earlier):
            _withdraw(earlier)
    mine = folder / f"{uuid.uuid4().hex[:12]}.guard"
    lifetime.callback(_withdraw, mine)  # After the guard is closed, or NFS would keep a stub.
    lifetime.enter_context(guard.hold(mine))
    claim = Claim(start=now(), keys=[result.folder.relative for result in campaign.planned])
    replace_file(mine.with_suffix(".json"), claim.to_bytes(), durable=False)


def _withdraw(claim_guard: Path) -> None:
    with suppress(OSError):
        claim_guard.with_suffix(".json").unlink()
    guard.remove(claim_guard)
