"""Telling when two runs of a grid differ only in their rate, and step alike.

One run alone cannot show this, since a program may scale its rate. So each leaves its rate in
results/rates/, under a hash of all else that it was given and of what its optimizers did.
"""

from firnline.compute.jobs.job import Job
from firnline.core.checks.training import OTHER_SETTING
from firnline.core.checksums import digest
from firnline.core.config.params import dotted
from firnline.core.files import create_once, json_bytes, read_json
from firnline.core.records.layout import RATES
from firnline.core.records.sources import read_checksums
from firnline.core.text import brief
from firnline.train.calls.call import Context
from firnline.train.lineage.models import CallRecord, Findings
from firnline.train.runs.applied_params import rate_params


def grid_findings(job: Job, context: Context, entry: CallRecord) -> Findings:
    plan, params = job.plan, dotted(entry.params)
    if entry.status != "ok" or entry.generation > 1 or not entry.optimizers:
        return {}
    for name in rate_params(params):
        if f"params.{name}" not in plan.label or "sample" in plan.label:
            continue
        facts = [
            plan.model_dump(include={"name": True, "inputs": True, "code": {"fingerprints"}}),
            plan.settings | {"params": params | {name: None}},
            read_checksums(job.folder),
            [optimizer.model_dump() for optimizer in entry.optimizers],
        ]
        file = job.folder.results / RATES / digest(facts)[:20]
        file.parent.mkdir(exist_ok=True)
        create_once(file, json_bytes({"run": job.folder.relative, "rate": params[name]}))
        try:
            other = read_json(file)["rate"]
        except FileNotFoundError:  # `gc` has just deleted the run that left it.
            continue
        if other != params[name]:
            text = (
                f"With {name} = {brief(params[name])} its optimizer stepped just as in the run "
                f"with {brief(other)}. Build the optimizer with {name}."
            )
            return {OTHER_SETTING.name: text}
    return {}
