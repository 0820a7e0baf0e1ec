"""firnline status"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from firnline.cli.selection import add_campaign_options, config_and_folder
from firnline.compute.batch.controllers import controllers
from firnline.compute.batch.systems import system_named
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import RUNS
from firnline.core.records.models import FORMAT
from firnline.core.text import aligned, brief, label_text, printable, short_path
from firnline.planning.campaign import Campaign
from firnline.planning.lenient import plan_leniently
from firnline.planning.naming import named
from firnline.planning.stages.registry import sections
from firnline.results.cost.advice import better_requests
from firnline.results.ranking.choice import checked
from firnline.results.ranking.terminal import total_line
from firnline.results.status.survey import KeyStatus, Status, survey

HELP = "show the state and cost of each dataset, windows entry and run, and how earlier keys differ"

_MOST_BYTES = 128 << 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these entries or runs")
    parser.add_argument("--json", action="store_true", help="for scripts")
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    campaign = plan_leniently(*config_and_folder(args), args.results, _MOST_BYTES)
    status = _narrowed(campaign, list(map(checked, args.names)))
    shown = {f"{key.section}/{key.name}" for key in status.keys}
    advice = [each for each in better_requests(campaign.planned) if each.entry in shown]
    if args.json:
        document = {
            "format": FORMAT,
            "results": str(campaign.results),
            "keys": [_as_json(key) for key in status.keys],
            "controllers": [asdict(each) for each in controllers(campaign.results)],
            "problems": campaign.problems + status.unreadable,
            "cost": status.cost.columns,
            "better_requests": [asdict(each) for each in advice],
        }
        print(json.dumps(document, indent=1))
        return 0
    systems = {key.system for key in status.keys if key.system}
    jobs = f"{system_named(systems.pop()).name} job" if len(systems) == 1 else "job"
    filled = {heading for key in status.keys for heading, cell in key.cost.cells.items() if cell}
    costs = [heading for heading in status.cost.cells if heading in filled]
    headings = ("", "key", "state", jobs, "generation", "best", *costs)
    header, *lines = aligned([headings, *(_row(key, costs) for key in status.keys)])
    print(header if lines else "The campaign has no dataset, windows entry or run.")
    for key, line in zip(status.keys, lines, strict=True):
        print(line, *(f"    {printable(note)}" for note in _notes(key)), sep="\n")
    if held := status.cost.held:
        print(f"\nThese keys have held {held}." if args.names else f"\n{total_line(status.cost)}")
    for better in advice:
        print(printable(better.in_words))
    for each in controllers(campaign.results):
        print(f"\nThe controller submitted at {each.start[:16]} UTC {each.state.rstrip('.')}.")
        if each.log:
            print(f"    log: {printable(short_path(each.log))}")
    for title, problems in (
        ("The config may ask for more than is shown:", campaign.problems),
        ("Left out, because their records cannot be read:", status.unreadable),
    ):
        if problems:
            print(f"\n{title}", *(f"  {printable(problem)}" for problem in problems), sep="\n")
    return 0


def _narrowed(campaign: Campaign, words: list[str]) -> Status:
    """An entry's name takes in its earlier keys."""
    status = survey(campaign, tuple(words))
    others = set(words) - {key.name for key in status.keys}
    try:
        among = [RUNS, *(section for section in sections() if section != RUNS)]
        found = [each.folder for word in others for each in named(word, lambda: campaign, among)]
    except FirnlineError:
        if campaign.problems or status.unreadable:
            return status
        raise
    if not found:
        return status
    wider = survey(campaign, (*words, *(folder.path.parent.name for folder in found)))
    wanted = {folder.relative for folder in found}
    return replace(wider, keys=[k for k in wider.keys if k.name in words or k.relative in wanted])


def _row(key: KeyStatus, costs: list[str]) -> tuple[str, ...]:
    tags, cells = [], key.cost.cells
    if key.current is False:
        tags.append("(earlier)")
    if key.synthetic:
        tags.append("(synthetic data)")
    return (
        " ".join(filter(None, [f"{key.section}/{key.name}", label_text(key.label), *tags])),
        key.key,
        key.state,
        " ".join(filter(None, [key.job_id, key.job_state])) or "-",
        f"{key.generation}/{key.generations}" if key.generations else "-",
        "-" if key.best is None else f"{key.metric} {brief(key.best)}",
        *(cells[heading] or "-" for heading in costs),
    )


def _notes(key: KeyStatus) -> Iterator[str]:
    if key.cause:
        yield key.cause
    if key.log:
        yield f"log: {short_path(key.log)}"
    if key.differences:
        yield f"from this key to {key.compared_with}:"
        yield from (f"  {cause}" for cause in key.differences)


def _as_json(key: KeyStatus) -> dict[str, Any]:
    """Scripts know some fields by other names, whatever the batch system."""
    names = {"section": "stage", "job_id": "lsf_id", "job_state": "lsf_state"}
    fields = {names.get(name, name): value for name, value in asdict(key).items()}
    del fields["cost"]
    return fields | key.cost.columns
