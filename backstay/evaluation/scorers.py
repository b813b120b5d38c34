"""Turns what a user names as a scorer into one: a built-in, a judge, or their own function."""

import asyncio
import hashlib
import importlib.util
import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from backstay.evaluation.cases import Case, unusable
from backstay.evaluation.deterministic import KINDS, deterministic
from backstay.evaluation.running import Runner
from backstay.evaluation.scoring import Answer, Score, Scorer

Function = Callable[[Case, Answer], Any]


def load_scorers(specs: Iterable[str | Function], runner: Runner) -> list[Scorer]:
    load_file = cache(_load_file)
    scorers = []
    for spec in specs:
        if not isinstance(spec, str):
            scorers.append(_own(getattr(spec, "__name__", type(spec).__name__), spec))
            continue
        kind, _, argument = spec.partition(":")
        file, _, name = spec.rpartition(":")
        if kind in KINDS:
            scorers.append(deterministic(spec))
        elif kind == "judge" and argument:
            scorers.append(Scorer(spec, partial(_judge, runner, argument)))
        elif file.endswith(".py"):
            function = getattr(load_file(Path(file).resolve()), name, None)
            if not callable(function):
                raise unusable(f"{file} has no function {name!r}.")
            scorers.append(_own(f"{Path(file).name}:{name}", function, Path(file)))
        else:
            known = ", ".join([*KINDS, "judge:OPERATION", "FILE.py:FUNCTION"])
            raise unusable(f"There is no scorer {spec!r}. There are: {known}.")
    if not scorers:
        raise unusable("Name a scorer. `completes` passes every run that completes.")
    [(name, count)] = Counter(each.name for each in scorers).most_common(1)
    if count > 1:
        raise unusable(f"Two scorers have the name {name!r}.")
    return scorers


async def _judge(runner: Runner, operation: str, case: Case, answer: Answer) -> Score:
    """The graded text is a field of the judge's input, so its `send` and data policy apply."""
    graded = {"input": case.run_input, "output": answer.output, "expected": case.expected}
    ending = await runner.run(operation, graded)
    if ending.answer is None:
        reason = f"The judge gave no verdict. {ending.error or ending.status}"
        return Score(None, reason=reason, run_id=ending.run_id)
    verdict = ending.answer.output
    if isinstance(verdict, dict) and isinstance(verdict.get("passed"), bool):
        return Score(verdict["passed"], verdict.get("value"), verdict.get("reason"), ending.run_id)
    return Score(None, reason="The judge's output needs a boolean `passed`.", run_id=ending.run_id)


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise unusable(f"There is no file {path}.")
    name = f"backstay_scorers_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # For the files beside it.
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise unusable(f"{path} cannot be imported. {type(error).__name__}: {error}") from error
    return module


def _own(name: str, function: Function, file: Path | None = None) -> Scorer:
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise unusable(f"The scorer {name} has to take (case, answer).") from None

    async def score(case: Case, answer: Answer) -> object:
        result = await _in_thread(partial(function, *deepcopy((case, answer))))
        return await result if inspect.isawaitable(result) else result

    file = file or Path(getattr(inspect.getmodule(function), "__file__", None) or "")
    digest = hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
    return Scorer(name, score, source_digest=digest)


async def _in_thread(call: Callable[[], Any]) -> Any:
    """A daemon, unlike an executor's thread, so that a stuck scorer cannot hold up the exit."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except StopIteration as error:  # No asyncio future can carry it.
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)
