"""A run, generation by generation. What the ledger holds is never trained again."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby

from firnline.compute.jobs.dependencies import Recorder
from firnline.compute.jobs.job import Job
from firnline.core.errors import FirnlineError
from firnline.core.files import create_once
from firnline.core.processes.signals import raise_if_terminated
from firnline.core.records.inputs import check_inputs
from firnline.core.text import brief
from firnline.train.calls.call import Call, CallOutcome, log_tail
from firnline.train.calls.pool import Pool
from firnline.train.lineage import family
from firnline.train.lineage.ledger import Ledger, failed_mark, pruned_mark
from firnline.train.lineage.models import Assignment, CallRecord
from firnline.train.runs import judging
from firnline.train.runs.diagnosis import diagnose
from firnline.train.runs.dispatch import Dispatch
from firnline.train.runs.folders import RunFolders
from firnline.train.runs.grid_rates import grid_findings
from firnline.train.runs.pruning import Pruner
from firnline.train.runs.tensorboard import tensorboard_files
from firnline.train.search.schedulers import scheduler_of

# When a job is ended, its workers may hear of it a moment before it does.
_SIGNAL_LAG = 1.0
# So many fresh trials in a row hardly fail by their settings alone.
_MOST_FAILURES = 16


class Population:
    def __init__(self, job: Job, folders: RunFolders, pool: Pool) -> None:
        self.ledger = Ledger(folders.run)
        self._job = job
        self._folders = folders
        self._pool = pool
        self._settings = folders.context.settings
        self._scheduler = scheduler_of(self._settings)
        self._check_inputs = _now_and_then(
            partial(check_inputs, job.folder, job.campaign, self._settings.inputs)
        )
        self._dependencies = Recorder(job)
        self._warned: set[str] = set()

    def train(self, generations: int) -> None:
        self._commit_held(generations)
        complete = self._scheduler.complete_generations(self._settings, self.ledger.entries())
        for _, earlier in groupby(self.ledger.entries(complete), lambda each: each.generation):
            self._judge_generation(list(earlier), generations)
        if complete and complete < generations:
            self._job.note(f"continuing after generation {complete}")
        pruner = Pruner(self._folders.run, self._settings, self._job.request.keep == "best")
        with tensorboard_files(self._folders.run, self.ledger):
            for entries in self._generations(complete + 1, generations):
                self._report(entries, generations)
                self._judge_generation(entries, generations)
                pruner.prune(self.ledger, entries[0].generation)
        if complete == generations:  # The last job may have died before it pruned.
            pruner.prune(self.ledger, generations)

    def evaluate(self, winner: CallRecord) -> CallRecord | None:
        """The winner's one evaluation. None if `keep: best` has removed its files."""
        record = self._folders.run / "evaluations" / f"{winner.id}.json"
        if not record.exists():
            if winner.path and pruned_mark(self._folders.run / winner.path).exists():
                return None
            self._check_inputs()
            assignment = winner.assignment().model_copy(update={"parent_id": winner.id})
            make = partial(self._folders.new_call, assignment, winner, evaluating=True)
            self._pool.narrow(1)
            [(_, call, outcome)] = self._pool.run([make])
            if crash := judging.crash_of(self._job.checks, outcome.findings):
                outcome = replace(outcome, error=crash)
            if outcome.error:
                raise _stop("The evaluation failed; the training is kept", call, outcome)
            self._dependencies.add(outcome.usage)
            create_once(record, self._folders.entry(assignment, call, outcome).to_bytes())
        evaluation = CallRecord.read(record)
        judging.refuse(self._job.checks, "The evaluation", evaluation.findings)
        return evaluation

    def _commit_held(self, generations: int) -> None:
        """What an earlier launch refused is refused again, or committed if it is now accepted."""
        for entry in judging.held_records(self._folders.run):
            is_due = entry.id not in self.ledger.by_id and entry.generation <= generations
            if is_due and not judging.crash_of(self._job.checks, entry.findings):
                self._admit(entry, generations)

    def _judge_generation(self, entries: list[CallRecord], last: int) -> None:
        if (generation := entries[0].generation) <= last:
            findings = judging.generation_findings(entries, self.ledger.by_id)
            judging.refuse(self._job.checks, f"Generation {generation}", findings)

    def _generations(self, first: int, last: int) -> Iterator[list[CallRecord]]:
        """The records of each, once it is complete. Meanwhile some trials may be further on."""
        by_id, checks = self.ledger.by_id, self._job.checks
        dispatch = Dispatch(self._folders, self.ledger, self._pool.slot_clock)
        results: Iterator[tuple[int, Call, CallOutcome]] = iter(())
        failures: dict[str, tuple[Call, CallOutcome]] = {}
        begun_anew: set[str] = set()
        for generation in range(first, last + 1):
            assignments = self.ledger.assignments(generation, partial(self._decide, generation))
            self._check_inputs()
            self._pool.narrow(self._scheduler.width(self._settings, generation))
            dispatch.add(assignments)
            if generation == first:
                dispatch.add(self._next_steps(self.ledger.entries(), last))
                results = self._pool.run(dispatch.calls)
            due = {each.checkpoint_id for each in assignments} - by_id.keys() - failures.keys()
            while due:
                index, call, outcome = next(results)
                done = dispatch.assignments[index]
                due.discard(done.checkpoint_id)
                if outcome.fatal:
                    raise FirnlineError(
                        f"The job cannot go on: {outcome.error}. No trial is marked failed for it. "
                        "Put that right and launch again."
                    )
                if self._may_blame_leftovers(call, outcome) and done.trial_id not in begun_anew:
                    begun_anew.add(done.trial_id)
                    self._begin_anew(done, dispatch)
                    due.add(done.checkpoint_id)
                    continue
                if not outcome.error and (crash := judging.crash_of(checks, outcome.findings)):
                    judging.hold(self._folders.run, self._folders.entry(done, call, outcome))
                    outcome = replace(outcome, error=crash, findings={})
                if outcome.error:
                    failures[done.checkpoint_id] = call, outcome
                    with suppress(OSError):  # It only serves `firnline watch`.
                        failed_mark(call.log).touch()
                else:
                    self._commit(done, call, outcome, dispatch, last)
                    dispatch.add(self._next_steps([by_id[done.checkpoint_id]], last))
            # Failures wait for the others. Otherwise a kill at the wall time would count for ever.
            failed = [
                (each, *failures.pop(each.checkpoint_id))
                for each in assignments
                if each.checkpoint_id in failures
            ]
            for _, call, _ in failed:
                failed_mark(call.log).unlink(missing_ok=True)
            if any(outcome.killed for _, _, outcome in failed):
                time.sleep(_SIGNAL_LAG)
            if len(failed) == len(assignments) and not self._outlasts(assignments, last):
                raise _stop(self._all_failed(generation), *failed[0][1:])
            for failure in failed:
                self._commit(*failure, dispatch, last)
            yield [by_id[each.checkpoint_id] for each in assignments]

    def _may_blame_leftovers(self, call: Call, outcome: CallOutcome) -> bool:
        """A program that cannot resume may fail on what its interrupted attempt left behind."""
        has_failed = bool(outcome.error) and not outcome.killed
        return self._settings.fresh and call.is_retry and has_failed

    def _begin_anew(self, assignment: Assignment, dispatch: Dispatch) -> None:
        time.sleep(_SIGNAL_LAG)  # It may have saved its progress, and quit because the job ends.
        raise_if_terminated()
        self._folders.clear_work(assignment)
        dispatch.repeat(assignment)

    def _outlasts(self, failed: list[Assignment], last: int) -> bool:
        """Whether the run goes on after a whole generation has failed.

        A round of fresh trials may have drawn only bad settings, and the next one draws others.
        """
        worked, generation = self._last_success(), failed[0].generation
        if not worked and (generation == last or any(judging.held_records(self._folders.run))):
            return False
        return self._settings.fresh and (generation - worked) * len(failed) < _MOST_FAILURES

    def _last_success(self) -> int:
        """The latest generation in which a call succeeded, or 0."""
        return max((e.generation for e in self.ledger.entries() if e.status == "ok"), default=0)

    def _all_failed(self, generation: int) -> str:
        if not self._scheduler.is_population:
            return "The call failed"
        what = f"Every trial of generation {generation} failed, and a new launch tries again"
        if not self._settings.fresh:
            return what
        what += " with the same settings. If those are the cause, narrow the ranges in `params`"
        if worked := self._last_success():
            what += f", or write `generations: {worked}` to finish with the trials that worked"
        return what

    def _decide(self, generation: int) -> list[Assignment]:
        past, by_id = self.ledger.entries(generation - 1), self.ledger.by_id
        # A call that ran ahead stands as recorded: another CPU might round its decay differently.
        return [
            by_id[each.checkpoint_id].assignment() if each.checkpoint_id in by_id else each
            for each in self._scheduler.decide(self._settings, generation, past)
        ]

    def _next_steps(self, entries: list[CallRecord], last: int) -> Iterator[Assignment]:
        """Of those trials that need not wait for the others."""
        for entry in {entry.trial_id: entry for entry in entries}.values():
            waits = self._scheduler.decides_after(self._settings, entry.generation)
            if entry.status == "ok" and entry.generation < last and not waits:
                yield self._scheduler.carry_on(self._settings, entry)

    def _commit(
        self,
        assignment: Assignment,
        call: Call,
        outcome: CallOutcome,
        dispatch: Dispatch,
        last: int,
    ) -> None:
        raise_if_terminated()
        self._check_inputs()
        self._dependencies.add(outcome.usage)
        entry = self._folders.entry(assignment, call, outcome)
        if self._scheduler.is_population:
            entry = entry.model_copy(update={"slot_seconds": dispatch.slot_seconds()})
        self._admit(entry, last)

    def _admit(self, entry: CallRecord, last: int) -> None:
        run = self._folders.run
        findings = judging.call_findings(self._folders.context, entry, self.ledger.by_id, last)
        if findings := grid_findings(self._job, self._folders.context, entry) | findings:
            judging.hold(run, entry)
            judging.refuse(self._job.checks, f"The call {entry.id}", findings)
        self.ledger.commit(entry)
        judging.release(run, entry)
        self._job.advance()
        if entry.status == "ok":
            self._folders.tidy(entry)
        self._dependencies.check_calls()

    def _report(self, entries: list[CallRecord], generations: int) -> None:
        settings, by_id = self._settings, self.ledger.by_id
        parts = [
            f"generation {entries[0].generation}/{generations}"
            if self._scheduler.is_population
            else "done"
        ]
        if settings.metric and any(entry.status == "ok" for entry in entries):
            best = family.winner(entries, settings.metric, settings.mode)
            parts.append(
                f"{settings.metric} {brief(best.metrics[settings.metric])} ({best.trial_id})"
            )
        pairs = [(e.trial_id, by_id[e.parent_id].trial_id) for e in entries if e.parent_id]
        if taken := [f"{trial}<-{source}" for trial, source in pairs if trial != source]:
            parts.append(f"exploits {' '.join(taken)}")
        generation = entries[0].generation
        left = self._scheduler.width(settings, generation + 1)
        if left < len(entries) and generation < generations:
            parts.append(f"{left} of {len(entries)} go on")
        self._job.note("  ".join(parts))
        failed = [entry for entry in entries if entry.status == "failed"]
        for entry in failed:
            self._job.say(f"{entry.id} failed: {entry.error} ({self._folders.run / entry.log})")
        for warning in diagnose(by_id):
            if warning not in self._warned:
                self._warned.add(warning)
                self._job.say(f"warning: {warning}")


def _stop(what: str, call: Call, outcome: CallOutcome) -> FirnlineError:
    tail = log_tail(call.log, 40)
    lines = [f"{what}. {call.trial.id}: {outcome.error}", f"From {call.log}:", tail]
    if "ModuleNotFoundError" in tail or "No such file or directory" in tail:
        lines.append(
            "A call sees only frozen files. List your other code under `code:` or `pythonpath:`, "
            "and your data under `inputs:`."
        )
    return FirnlineError("\n".join(lines))


def _now_and_then(check: Callable[[], None]) -> Callable[[], None]:
    """Always, unless the check is slow (a million inputs); then at most 5% of the time."""
    due = 0.0

    def checked() -> None:
        nonlocal due
        if (start := time.monotonic()) >= due:
            check()
            took = time.monotonic() - start
            due = start + 20 * took if took > 1 else 0.0

    return checked
