"""A run through each interface, as one thing about it grows. Every answer is checked."""

import threading
import uuid
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import cache, partial

from tests.benchmarks.interfaces.callers import CALLERS, Rest
from tests.benchmarks.interfaces.measuring import print_header, print_row
from tests.benchmarks.interfaces.project.modules._samples import prose
from tests.support.scripted_model import calls, says

KB = 1000
_TOKEN_CHARACTERS = 4
_PIECES = [f"{number}: {prose(20)}" for number in range(20)]
_PRIVATE = "Call +49 30 901820, write to ann@example.com or use sk-" + "a1B2c3D4" * 5


@cache
def _answer(size):
    text = prose(size)
    starts = range(0, len(text), _TOKEN_CHARACTERS)
    return says(*(text[start : start + _TOKEN_CHARACTERS] for start in starts))


async def ask(
    model, caller, operation="desk.chat", history=None, *, prompt=200, first=(), answer=200
):
    """Gives the model's last request. The tag makes each prompt new to any cache."""
    script = model.script(*first, _answer(answer))
    earlier = {"history": history} if history else {}
    said = await caller.ask(operation, f"{script.tag} {prose(prompt)}", **earlier)
    assert said == prose(answer), said[:200]
    last = script.bodies[-1]
    script.bodies.clear()
    script.requests.clear()
    return last


async def _prompt(model, caller, size):
    assert len(await ask(model, caller, prompt=size)) > size


async def _history(model, caller, count):
    new = uuid.uuid4().hex
    earlier = [(("user", "assistant")[n % 2], f"{new} {prose(200 + n % 50)}") for n in range(count)]
    assert (await ask(model, caller, "desk.chat", earlier)).count(new.encode()) == count


async def _long_answer(model, caller, size):
    await ask(model, caller, answer=size)


async def _tools(model, caller, count):
    first = [calls((f"desk__search_{count - 1}", {"words": "tea"}))]
    sent = await ask(model, caller, f"desk.tools{count}", first=first)
    assert sent.count(b'"parameters"') == count


async def _tool_calls(model, caller, count):
    first = [calls(*(("desk__search_0", {"words": f"tea {n}"}) for n in range(count)))]
    sent = await ask(model, caller, "desk.tools1", first=first)
    assert sent.count(b'"content":"tea ') == count


async def _rounds(model, caller, count):
    first = [calls(("desk__search_0", {"words": f"tea {n}"})) for n in range(count)]
    sent = await ask(model, caller, "desk.tools1", first=first)
    assert sent.count(b'"content":"tea ') == count


async def _result(model, caller, size, operation="desk.orders", remark=""):
    first = [calls(("desk__orders", {"size": size, "remark": f"{uuid.uuid4()} {remark}"}))]
    sent = await ask(model, caller, operation, first=first)
    assert len(sent) > size
    assert (b"[REDACTED:" in sent) == bool(remark)


async def _subscribers(model, caller, count):
    """The model gives each piece once every subscriber has the one before."""
    gates = [threading.Event() for _ in _PIECES]
    script = model.script(
        says(*(part for pair in zip(_PIECES, gates, strict=True) for part in pair))
    )
    async with Rest(caller.mesh, caller.token) as starter:
        run_id = await starter.start("desk.chat", script.tag)
    expected = zip(_PIECES, gates, strict=True)
    async for pieces in caller.watch_together(run_id, count):
        piece, gate = next(expected)
        assert pieces == [piece] * count
        gate.set()
    assert gates[-1].is_set()


@dataclass(frozen=True)
class Case:
    run: object
    sizes: tuple
    in_bytes: bool = False
    needs: str = "ask"

    def label(self, size):
        return f"{size // KB:,} KB" if self.in_bytes else f"{size:,}"


_RESULTS = (10 * KB, 100 * KB, 1000 * KB)
CASES = {
    "prompt": Case(_prompt, (KB, 10 * KB, 100 * KB), in_bytes=True),
    "history": Case(_history, (10, 100, 1000), needs="takes_history"),
    "answer": Case(_long_answer, (KB, 10 * KB, 100 * KB), in_bytes=True),
    "tools": Case(_tools, (1, 10, 100)),
    "calls": Case(_tool_calls, (1, 10, 100)),
    "rounds": Case(_rounds, (1, 10, 100)),
    "result": Case(_result, _RESULTS, in_bytes=True),
    "redacted": Case(
        partial(_result, operation="desk.private", remark=_PRIVATE), _RESULTS, in_bytes=True
    ),
    "subscribers": Case(_subscribers, (1, 10, 100), needs="watch_together"),
}


async def measure(meter, model, names, interfaces):
    async with AsyncExitStack() as stack:
        token = stack.enter_context(meter.mesh.admin.new_actor("member")).token
        opening = (CALLERS[name](meter.mesh, token) for name in interfaces)
        callers = [await stack.enter_async_context(each) for each in opening]
        for caller in callers:
            await ask(model, caller)
        print_header("case", "size", *interfaces)
        for name in names:
            case = CASES[name]
            able = [caller for caller in callers if getattr(caller, case.needs, False)]
            for size in case.sizes if able else ():
                await case.run(model, able[0], size)  # Makes the samples, here and in the tool.
                cells = [
                    await meter.cell(partial(case.run, model, each, size)) if each in able else "-"
                    for each in callers
                ]
                print_row(f"`{name}`", case.label(size), *cells)
