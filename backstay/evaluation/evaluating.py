"""One evaluation: every case in every arm, under conditions that hold from first to last."""

import asyncio
import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from os import PathLike

from backstay.client import AsyncClient, Authority
from backstay.client.arguments import encode_json, invalid
from backstay.errors import BackstayError
from backstay.evaluation.cases import Case, read_cases, unusable
from backstay.evaluation.measuring import measure
from backstay.evaluation.report import (
    MEDIA_TYPE,
    Evidence,
    Report,
    Trial,
    digest_of,
    judge_gate,
    summarize,
)
from backstay.evaluation.running import Ending, Runner
from backstay.evaluation.scorers import Function, load_scorers
from backstay.evaluation.scoring import Scorer, apply


async def evaluate(
    client: AsyncClient,
    cases: Sequence[Case] | str | PathLike[str],
    operation: str,
    scorers: Sequence[str | Function],
    *,
    against: str | None = None,
    gate: float = 1,
    concurrency: int = 4,
    timeout: float = 300,
    wait_for_people: bool = False,
    store: bool = True,
    progress: Callable[[Trial], object] = lambda _: None,
    stop: asyncio.Event | None = None,
) -> Report:
    """Runs and scores each case. It raises `BackstayError` only before anything has run.

    Args:
        client: Every case is a run of this client's actor.
        cases: Cases, or the path of a data set.
        operation: The first arm, which the gate is on.
        scorers: Each as the command line names it, or a function of `(case, answer)`.
        against: The operation of a second arm.
        gate: The share of cases that has to pass every scorer.
        concurrency: How many cases are open at once, over both arms.
        timeout: The seconds that each run, and each scorer, may take.
        wait_for_people: Lets a run wait for a person until its timeout.
        store: Keeps the report on the server, as an artifact.
        progress: Is told of each trial that has ended.
        stop: Setting it cancels the open runs, and gives the report of what had finished.
    """
    if not 0 <= gate <= 1:
        raise invalid("gate", "must be from 0 to 1")
    if concurrency < 1:
        raise invalid("concurrency", "must be 1 or more")
    if not 0 < timeout < math.inf:
        raise invalid("timeout", "must be a finite number of seconds above 0")
    if isinstance(scorers, str):
        raise invalid("scorers", "must be a list, not one string")
    cases = read_cases(cases) if isinstance(cases, str | PathLike) else cases
    runner = Runner(client, timeout, wait_for_people)
    loaded = load_scorers(scorers, runner)
    _check(cases, loaded)

    started_at = datetime.now(UTC)
    authority = await client.get_authority()
    operations = [operation] if against is None else [operation, against]
    limits = [
        {"measure": each.measure, "period": each.period, "amount": each.amount}
        | {"actorId": each.actor_id}
        async for each in client.list_limits()
        if each.actor_id in (None, authority.actor.id)
    ]
    identity = {
        "data": digest_of([[each.id, each.input, each.expected, each.fields] for each in cases]),
        "scorers": [{"name": each.name, "source": each.source_digest} for each in loaded],
        "arms": [{"operation": key, "release": authority.release_digest} for key in operations],
        "authority": {
            "actorId": authority.actor.id,
            "tenant": authority.actor.tenant,
            "roles": sorted(authority.actor.roles),
            "scopes": sorted(authority.actor.scopes),
            "access": authority.access_digest,
        },
        "limits": {
            "concurrency": concurrency,
            "timeoutSeconds": float(timeout),
            "waitForPeople": bool(wait_for_people),
            "usage": sorted(limits, key=digest_of),
        },
    }

    trials = [[Trial(case_id=case.id) for case in cases] for _ in operations]
    # The arms take turns, so that both meet the same load.
    pending = (
        (key, case, arm[index])
        for index, case in enumerate(cases)
        for key, arm in zip(operations, trials, strict=True)
    )
    bench = _Bench(client, runner, loaded, authority, timeout, progress)
    was_interrupted = await bench.work_through(pending, concurrency, stop or asyncio.Event())

    names = [each.name for each in loaded]
    arms = [summarize(key, arm, names) for key, arm in zip(operations, trials, strict=True)]
    verdict = "incomplete" if bench.problem else judge_gate(arms, gate)
    report = Report(
        verdict="interrupted" if was_interrupted else verdict,
        gate=gate,
        identity_digest=digest_of(identity),
        identity=identity,
        started_at=started_at,
        ended_at=datetime.now(UTC),
        problems=[bench.problem] if bench.problem else [],
        arms=arms,
    )
    if store:
        await _store(client, report)
    return report


def _check(cases: Sequence[Case], scorers: Sequence[Scorer]) -> None:
    problems, seen = [], set()
    for case in cases:
        place = case.place or f"The case {case.id!r}"
        if case.id in seen:
            problems.append(f"{place}: An earlier case has the id {case.id!r}.")
        seen.add(case.id)
        try:
            encode_json("case", [case.input, case.expected, case.fields])
            for scorer in scorers:
                scorer.check(case)
        except (ValueError, BackstayError) as problem:
            problems.append(f"{place}: {problem}")
    if problems or not cases:
        raise unusable(*problems or ["There are no cases."])


async def _store(client: AsyncClient, report: Report) -> None:
    name = f"evaluation-{report.identity_digest[:12]}.json"
    try:
        content = report.without_text().to_json()
        stored = await client.upload_artifact(content, media_type=MEDIA_TYPE, file_name=name)
        report.artifact_id = stored.artifact_id
    except BackstayError as error:
        report.problems.append(f"The report is not on the server. {error}")


class _Bench:
    """Fills trials in. `problem` is why it gave up, if it did."""

    def __init__(
        self,
        client: AsyncClient,
        runner: Runner,
        scorers: Sequence[Scorer],
        authority: Authority,
        timeout: float,
        progress: Callable[[Trial], object],
    ) -> None:
        self.problem: str | None = None
        self._client = client
        self._runner = runner
        self._scorers = scorers
        self._authority = authority
        self._timeout = timeout
        self._progress = progress

    async def work_through(
        self, pending: Iterator[tuple[str, Case, Trial]], concurrency: int, stop: asyncio.Event
    ) -> bool:
        """Whether `stop` cut it short."""

        async def work() -> None:
            for operation, case, trial in pending:
                await self._try(operation, case, trial)
                self._progress(trial)

        async def interrupt() -> None:
            await stop.wait()
            raise _Interrupted

        was_interrupted = False
        try:
            async with asyncio.TaskGroup() as group:
                watcher = group.create_task(interrupt())
                await asyncio.wait([group.create_task(work()) for _ in range(concurrency)])
                watcher.cancel()
        except* _Interrupted:
            was_interrupted = True
        except* (_Changed, BackstayError) as failures:
            self.problem = f"The evaluation stopped. {failures.exceptions[0]}"
        return was_interrupted

    async def _try(self, operation: str, case: Case, trial: Trial) -> None:
        """The trial stays unfinished unless all of it was done under the same conditions."""
        ending = Ending()
        try:
            await self._runner.run(operation, case.run_input, ending)
        finally:
            trial.run_id = ending.run_id
        answer, info = ending.answer, ending.info
        scores = {}
        if answer:
            for scorer in self._scorers:
                scores[scorer.name] = await apply(scorer, case, answer, self._timeout)
        measured = await measure(self._client, ending.run_id) if ending.run_id else None

        # A run keeps its release, but takes its models and its tools' code from the current one.
        now = await self._client.get_authority()
        releases = {now.release_digest, info.release_digest if info else now.release_digest}
        if releases != {self._authority.release_digest}:
            raise _Changed("Another release became current, and nothing since then is counted.")
        if now != self._authority:
            raise _Changed("The actor's authority changed, and nothing since then is counted.")

        trial.status, trial.scores = ending.status, scores
        if measured:
            trial.usage, trial.conduct = measured
        if info and info.ended_at:
            trial.seconds = (info.ended_at - info.created_at).total_seconds()
        if ending.error:
            trial.error_code, trial.error = ending.error.code, ending.error.message
        if answer:
            trial.output = answer.output
            given = {each.id for each in answer.citations}
            trial.evidence = Evidence(len(given), len(answer.cited), len(answer.invented))
            results = {each.passed for each in scores.values()}
            trial.passed = False if False in results else None if None in results else True
        elif ending.status not in ("unavailable", "unfinished"):
            trial.passed = False


class _Interrupted(Exception):
    pass


class _Changed(Exception):
    pass
