"""What a real launch writes before any job starts: frozen code, plans and requests."""

from collections.abc import Callable
from dataclasses import replace

from firnline.code.dependencies.shared_outputs import withdraw_claims
from firnline.code.watching.variables import hand_to_jobs
from firnline.compute.jobs.spares import keep_spares
from firnline.core.checks.acceptance import record_accepted
from firnline.core.errors import FirnlineError
from firnline.core.files import create_once, replace_file, replace_link
from firnline.core.records import sources
from firnline.core.records.layout import committed, restore
from firnline.core.records.releases import takes_peers
from firnline.planning.alike import with_alike
from firnline.planning.campaign import Campaign
from firnline.planning.dependencies import check_dependencies
from firnline.planning.environments import Environments
from firnline.planning.planned import PlannedResult
from firnline.planning.reasons import reasons


def launch(campaign: Campaign, say: Callable[[str], None]) -> Campaign:
    """Returns the campaign with each result as it now stands on disk."""
    if not campaign.is_submitted:  # `firnline submit` has done this before it started us.
        check_dependencies(campaign)
        hand_to_jobs()
    try:
        withdraw_claims(campaign.results, {each.folder.relative for each in campaign.planned})
        for line in reasons(campaign):
            say(line)
        environments = Environments(campaign, say)
        stored = [_store(result, environments) for result in with_alike(campaign)]
        stored = [_within_its_release(result, say) for result in stored]
        for result in stored if not campaign.is_submitted else ():
            if (mark := result.folder.job().cancel_mark).exists():
                mark.unlink(missing_ok=True)
        if campaign.keys:
            campaign.keys.save()
    except OSError as error:
        raise FirnlineError(
            f"Cannot write to {campaign.results}: {error}. Free some space, or set `results:` to "
            "a folder that you can write."
        ) from None
    return replace(campaign, planned=stored)


def _within_its_release(result: PlannedResult, say: Callable[[str], None]) -> PlannedResult:
    if result.request.jobs == 1 or takes_peers(result.code):
        return result
    if not committed(result.manifest).exists():
        say(f"{result.folder.relative} gets one job: it was begun by a release without `jobs`.")
    return replace(result, request=result.request.model_copy(update={"jobs": 1}))


def _store(result: PlannedResult, environments: Environments) -> PlannedResult:
    folder = result.folder
    record_accepted(folder, result.accepted)
    if restore(result.manifest):
        if result.request.generations is not None and not result.is_only_input:
            replace_link(folder.path / "lineage.json", result.manifest.name)
            asked = folder.request() if folder.request_file.exists() else None
            if not asked or asked.generations != result.request.generations:
                replace_file(folder.request_file, result.request.to_bytes())
                keep_spares(folder)
            elif asked.rivalry != result.request.rivalry:
                # For a reader who has the results without the config.
                told = asked.model_copy(update={"rivalry": result.request.rivalry})
                replace_file(folder.request_file, told.to_bytes())
                keep_spares(folder)
        return result
    request = environments.request_of(result)
    if result.snapshot and result.snapshot.name == result.plan.code.frozen:
        result.snapshot.write(folder.results)
    # Jobs read the time of their launch from this file, so a resumed launch leaves it alone.
    if result.is_only_input:
        if not environments.is_resumed:
            folder.request_file.touch()
    elif not (environments.is_resumed and request == folder.request()):
        replace_file(folder.request_file, request.to_bytes())
    for edge in result.plan.inputs.values():
        if edge.generations and not committed(folder.input_manifest(edge)).exists():
            folder.input(edge).awaited_mark(edge.generations).touch()
    if result.sources and not folder.plan_file.exists():
        sources.write_listing(folder, result.sources)
    plan = result.plan
    if not create_once(folder.plan_file, plan.to_bytes()):
        # An earlier launch's plan wins, unless its code is gone.
        plan = folder.plan().model_copy(update={"label": plan.label})
        if not (folder.results / "frozen" / plan.code.frozen).exists():
            if not result.snapshot:
                raise FirnlineError(
                    f"The frozen code of {folder.relative}, frozen/{plan.code.frozen}, is gone. "
                    "Restore it, or launch the entry from the config without `pin:`."
                )
            plan = result.plan
            replace_file(folder.plan_file, plan.to_bytes())
    keep_spares(folder)
    return replace(result, plan=plan, request=request)
