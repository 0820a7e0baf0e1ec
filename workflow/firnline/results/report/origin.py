"""Where a result came from: its inputs, the versions of its code and packages, and its jobs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from firnline.code.freezing.frozen import USER_FOLDER
from firnline.core.config.variables import without_secrets
from firnline.core.errors import FirnlineError
from firnline.core.files import read_json
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import Manifest, Plan
from firnline.results.report.pages import (
    Markup,
    aside,
    capped_table,
    exact,
    facts,
    folded,
    link,
    notices,
    some,
    tag,
)
from firnline.results.status.survey import KeyStatus

_MOST_COMMITS = 5
_MAIN_PACKAGES = ("firnline", "torch", "ray", "numpy", "xarray", "zarr", "snakemake")


def origin(folder: KeyFolder, manifest: Manifest | None) -> Iterator[Markup]:
    """Without a manifest, from what the launch recorded."""
    plan = folder.plan()
    made_from = {name.removesuffix(".0"): edge.folder for name, edge in plan.inputs.items()}
    made_from = {name: link(place, place) for name, place in made_from.items()}
    files = [each.path for each in manifest.inputs if each.kind == "file"] if manifest else []
    yield tag("h2", "Origin")
    yield facts({"folder": str(folder.path), **made_from, "source files": some(files)})
    yield from _versions(folder, plan, manifest)
    attempts = manifest.jobs if manifest else [a for job in folder.jobs() for a in job.attempts()]
    for attempt in attempts:
        changed = attempt.changed_packages.items()
        moves = [f"{name} {old or 'absent'} → {new or 'absent'}" for name, (old, new) in changed]
        told = f"Packages changed between the launch and the job of {_time(attempt.start)}"
        if moves:
            yield from notices([f"{told}: {some(moves)}."])
    jobs = [
        (j.part, j.job_id, some(j.hosts), _time(j.start), _time(j.end), j.exit) for j in attempts
    ]
    if jobs:
        yield tag("h2", "Jobs")
        yield from capped_table(("part", "job", "hosts", "start", "end", "exit"), jobs)
    settings = [(n, exact(without_secrets(n, value))) for n, value in plan.settings.items()]
    yield tag("h2", "Settings")
    yield from capped_table((), settings)


def commits(launched: Sequence[KeyStatus]) -> Iterator[Markup]:
    """Those that the config's results were launched at, which the checkout may have left since."""
    plans = []
    for key in [key for key in launched if key.current is not False] or launched:
        with suppress(FirnlineError, OSError):  # The report names what is damaged elsewhere.
            plans.append(KeyFolder(Path(key.folder)).plan())
    counts = Counter(map(_commit, sorted(plans, key=lambda plan: plan.created, reverse=True)))
    for commit, count in list(counts.items())[:_MOST_COMMITS]:
        share = f" of {count:,} result(s)" if len(counts) > 1 else ""
        yield aside(f"Git commit{share}: {commit}")
    if (more := len(counts) - _MOST_COMMITS) > 0:
        yield aside(f"And {more:,} earlier commit(s). Each result's page names its own.")


def _commit(plan: Plan) -> str:
    if not plan.code.git_commit:
        return "none: the campaign had no commit at the launch"
    return plan.code.git_commit + (", with uncommitted changes" if plan.code.git_dirty else "")


def _versions(folder: KeyFolder, plan: Plan, manifest: Manifest | None) -> Iterator[Markup]:
    environment = manifest.environment if manifest else _at_launch(folder)
    packages = environment.get("packages", {})
    main = [f"{name} {packages[name]}" for name in _MAIN_PACKAGES if name in packages]
    yield tag("h2", "Versions")
    yield facts(
        {
            "git commit": _commit(plan),
            "frozen code": str(folder.results / "frozen" / plan.code.frozen),
            "Python": environment.get("python"),
            "packages": "\n".join(main),
        }
    )
    if plan.settings.get("command"):
        doubt = "A command may start another Python, whose packages are not recorded."
        yield aside(f"These are the job's packages. {doubt}")
    checksums = (manifest.code.files if manifest else {}).items()
    own = [(Path(*Path(name).parts[1:]), sha) for name, sha in checksums if _is_users(name)]
    if own:
        yield folded("The campaign's own code", *capped_table(("file", "SHA-256"), own))
    if packages:
        pins = "\n".join(f"{name}=={version}" for name, version in packages.items())
        yield folded(f"All {len(packages):,} packages", tag("pre", pins))


def _is_users(name: str) -> bool:
    return name.startswith(f"{USER_FOLDER}/")


def _at_launch(folder: KeyFolder) -> dict[str, Any]:
    file = folder.results / "frozen" / folder.request().environment
    return dict(read_json(file)) if file.is_file() else {}


def _time(stamp: str | None) -> str | None:
    return stamp and f"{stamp[:19].replace('T', ' ')} UTC"
