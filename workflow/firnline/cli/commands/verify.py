"""firnline verify"""

import argparse
import os
from collections import Counter
from pathlib import Path

from firnline.cli.selection import add_campaign_options, config_and_folder, find_keys
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder
from firnline.core.text import printable, short_path
from firnline.planning.lenient import find_results
from firnline.planning.stages.registry import sections
from firnline.results.export.check import check_crate, crate_at
from firnline.results.verify.checksums import Checksums, Finding
from firnline.results.verify.verifier import Verifier, keys_at

HELP = "check every checksum from a result back to its source files"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        nargs="?",
        metavar="PATH",
        help="an entry, a run, a path in the results or an export; by default all results",
    )
    parser.add_argument("--campaign", type=Path, metavar="DIR", help="where source names start")
    parser.add_argument("--no-sources", action="store_true", help="pass over the source files")
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.path and os.path.exists(args.path) and (crate := crate_at(Path(args.path))):
        return _check_crate(crate)
    folders = _select(args)
    holder = folders[0].results.parent
    campaign = args.campaign or (holder if (holder / "Snakefile").exists() else Path.cwd())
    verifier = Verifier(None if args.no_sources else campaign.resolve())
    faults: set[tuple[str, Path]] = set()
    if args.path and keys_at(given := Path(args.path)) and not given.exists():
        print(printable(f"lost: {given} (the result around it is checked below)"))
        faults.add(("lost", given.resolve()))
    for verdict in verifier.walk(folders):
        notes = [] if verdict.finished else ["unfinished"]
        if verdict.pruned:
            notes.append(f"{verdict.pruned} removed by `keep: best`")
        remark = f" ({', '.join(notes)})" if notes else ""
        word = "FAILED" if verdict.findings else "ok"
        print(f"{word:<6}  {verdict.folder.relative}{remark}", flush=True)
        _print_findings(verdict.findings)
        faults |= {(finding.kind, finding.path) for finding in verdict.findings}
    return _conclude(
        verifier.checksums, faults, " Source files were not checked." if args.no_sources else ""
    )


def _check_crate(crate: Path) -> int:
    checksums = Checksums()
    findings = list(check_crate(crate, checksums))
    print(printable(f"{'FAILED' if findings else 'ok':<6}  {short_path(crate)} (an exported run)"))
    _print_findings(findings)
    return _conclude(checksums, {(each.kind, each.path) for each in findings}, "")


def _print_findings(findings: list[Finding]) -> None:
    for finding in findings:
        detail = f" ({finding.detail})" if finding.detail else ""
        print(printable(f"  {finding.kind}: {short_path(finding.path)}{detail}"))


def _conclude(checksums: Checksums, faults: set[tuple[str, Path]], remark: str) -> int:
    counts = ", ".join(f"{n:,} {kind}" for kind, n in sorted(Counter(k for k, _ in faults).items()))
    print(f"Checked {len(checksums):,} files: {counts or 'all are intact'}.{remark}")
    return 1 if faults else 0


def _select(args: argparse.Namespace) -> list[KeyFolder]:
    if args.path and (folders := keys_at(Path(args.path))):
        return folders
    if not args.path:
        results = find_results(*config_and_folder(args), args.results)
        if folders := keys_at(results):
            return folders
        raise FirnlineError(f"{results} holds no results. If they have moved, name their folder.")
    try:
        stored = keys_at(find_results(*config_and_folder(args), args.results))
    except FirnlineError:
        stored = []
    name, _, key = args.path.partition("/")
    starts = tuple(f"{section}/{name}/{key}" for section in sections())
    if folders := [folder for folder in stored if folder.relative.startswith(starts)]:
        return folders
    try:
        found = find_keys(args, args.path, sections())
    except FirnlineError as error:
        raise FirnlineError(f"There is no result at {args.path}. {error}") from None
    if folders := [each.folder for each in found if each.folder.plan_file.exists()]:
        return folders
    raise FirnlineError(f"There is no result at {args.path}. `firnline status` lists them.")
