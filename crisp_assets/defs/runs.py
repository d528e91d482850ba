"""What a run found, read from its events; and the runs that were killed before they could say."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import time

import dagster as dg
from filelock import FileLock, Timeout

from crisp_assets.operations.alerts import Findings, Say, record
from crisp_assets.operations.board import RUN, Problem, fingerprint
from crisp_assets.warehouse.home import Home

LOAD_JOB, PUBLISH_JOB, CHECK_JOB = "load_source", "publish_marts", "check_sources"
PARTITION_TAG, COMMAND_TAG = "dagster/partition", "crisp/command"
ALL_SOURCES = "all_sources_pass"
MARTS, RULES = "the marts", "the rules"  # with a space, which no source system has
STAGES = frozenset({"silver", "conform", "load_ready", "identity", "span", "publish"})
SILENCE = 300  # seconds after which a run that has not taken its lock is given up

# These repeat what the sources' own checks say, so they raise no alert of their own.
_SUMMARIES = (ALL_SOURCES, "money_complete")
_Event = dg.DagsterEventType


def subject_of(run: dg.DagsterRun) -> str:
    marts = run.job_name == PUBLISH_JOB or any(key.path[0] == "marts" for key in run.asset_selection or ())
    return run.tags.get(PARTITION_TAG) or (MARTS if marts else f"the job {run.job_name}")


def loads_one_source(run: dg.DagsterRun) -> bool:
    """It has only the stages' own assets, as the job does and as a backfill's runs may."""
    keys = [key.path[0] for key in run.asset_selection or ()]
    return run.job_name == LOAD_JOB or (bool(keys) and all(key in STAGES or key == "rules" for key in keys))


def findings_of(instance: dg.DagsterInstance, run: dg.DagsterRun, finishing: str | None = None) -> dict[str, Findings]:
    """By subject. `finishing` is a step that is about to succeed."""
    found = defaultdict[str, Findings](Findings)
    found[subject_of(run)].steps_done.update(filter(None, [finishing]))
    kinds = {_Event.ASSET_CHECK_EVALUATION, _Event.STEP_FAILURE, _Event.STEP_SUCCESS}
    for entry in instance.all_logs(run.run_id, of_type=kinds):
        event, step = entry.get_dagster_event(), entry.step_key or ""
        subject = MARTS if step.startswith("marts__") else subject_of(run)
        if event.is_step_success:
            found[subject].steps_done.add(step)
        elif event.is_step_failure:
            if not is_misuse(event):
                found[subject].problems.setdefault(RUN, Problem.of(failure_of(event), step))
        elif (check := event.asset_check_evaluation_data).check_name not in _SUMMARIES:
            # Unreleased edits fail a check in every partition, and are one problem.
            findings = found[RULES if check.check_name == "rules_released" else check.partition or subject]
            name = check.check_name
            if check.passed:
                findings.passed.add(name)
            else:
                text, given = plain_text(check), check.metadata.get("fingerprint")
                findings.problems[name] = Problem(text, str(given.value) if given else fingerprint([text]))
    for subject, findings in found.items():
        succeeded = bool(findings.steps_done) and RUN not in findings.problems
        if subject == run.tags.get(PARTITION_TAG):
            findings.all_checks = findings.all_steps = succeeded and findings.steps_done >= STAGES
        elif succeeded:
            findings.steps_done.add("")  # a killed run names no step
            whole = run.job_name == PUBLISH_JOB and not (run.asset_selection or run.step_keys_to_execute)
            findings.all_checks = findings.all_steps = whole
    return found


def plain_text(check: dg.AssetCheckEvaluation) -> str:
    return "\n".join(line.strip() for line in (check.description or "").splitlines() if line)


def is_misuse(event: dg.DagsterEvent) -> bool:
    """A mistyped id is for the person who typed it, and is no alert."""
    failure = event.step_failure_data.user_failure_data
    return bool(failure and "misuse" in failure.metadata)


def failure_of(event: dg.DagsterEvent) -> str:
    failure = event.step_failure_data
    error = failure.error.cause or failure.error if failure.error else None
    if error and error.cls_name == "DagsterExecutionInterruptedError":
        return f"{event.step_key} was interrupted. The next run finishes the work."
    described = failure.user_failure_data.description if failure.user_failure_data else None
    return described or f"{event.step_key} failed: {error.message.strip() if error else 'see the UI'}"


@contextmanager
def alive(home: Home, run_id: str) -> Iterator[None]:
    """A run that has begun and whose lock is free was killed. Dagster's default launcher cannot tell."""
    begun = home.folder("locks", "runs") / f"{run_id}.begun"
    with FileLock(begun.with_suffix(".lock")):
        begun.touch()
        try:
            yield
        finally:
            begun.unlink(missing_ok=True)
    begun.with_suffix(".lock").unlink(missing_ok=True)


def fail_killed_runs(
    home: Home,
    instance: dg.DagsterInstance,
    say: Say,
    *,
    own_instance: bool,
    has_turn: bool,
    deadline: float = math.inf,
) -> None:
    """Until then each would take the queue's one place for good. `has_turn`: no other command can be running.

    `deadline` limits the sending of their alerts, as in `record`.
    """
    folder, killed = home.folder("locks", "runs"), set()
    for begun in folder.glob("*.begun"):
        with suppress(Timeout, FileNotFoundError), FileLock(begun.with_suffix(".lock"), timeout=0):
            begun.unlink()
            begun.with_suffix(".lock").unlink()
            killed.add(begun.stem)
    unfinished = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED]
    for run in instance.get_runs(dg.RunsFilter(statuses=unfinished)):
        if run.run_id not in killed and not (has_turn and COMMAND_TAG in run.tags):
            if not own_instance or run.status == unfinished[0] or (folder / f"{run.run_id}.begun").exists():
                continue
            last = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
            if last and last[0].timestamp > time() - SILENCE:
                continue
        instance.report_run_failed(run, "The process of this run was killed.")
        record_crash(home, instance, run, say, deadline)


def record_crash(home: Home, instance: dg.DagsterInstance, run: dg.DagsterRun, say: Say, deadline: float) -> bool:
    """False if a later run has already had its say."""
    source = run.tags.get(PARTITION_TAG)
    ended = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
    alike = dg.RunsFilter(job_name=run.job_name, statuses=ended, tags={PARTITION_TAG: source} if source else None)
    if instance.get_run_ids(alike, limit=1) != [run.run_id]:
        return False
    text = (
        "Its process was killed, or could not start. Look for a restart, a lack of memory or a full disk.\n"
        "Nothing is half applied, and the next run finishes the work."
    )
    record(home, {subject_of(run): Findings({RUN: Problem.of(text)})}, run.run_id, say, deadline=deadline)
    return True
