"""A model server that keeps no state: the newest user message says what it is to do."""

import asyncio
from collections import defaultdict
from contextlib import suppress

import msgspec
from aiohttp import web

from backstay.local.services import Service
from tests.support.scripted_model import DONE, USAGE, chunk, event, why_refused

_PREAMBLE = "One moment. "


class Directive(msgspec.Struct):
    name: str
    rounds: list[list[str]] = []  # The tools to call together, step by step.
    words: int = 3
    pause: float = 0  # Before each word.

    @property
    def message(self):
        return msgspec.json.encode(self).decode()

    def orders(self, step):
        """The tools of a step, by the argument that each gets. No two calls get the same."""
        return {f"{self.name}/{step}.{n}": tool for n, tool in enumerate(self.rounds[step])}

    @property
    def all_orders(self):
        steps = map(self.orders, range(len(self.rounds)))
        return {order: tool for step in steps for order, tool in step.items()}

    def answer_given(self, results):
        return [self.name, *(f" word{number}" for number in range(self.words)), *results]

    @property
    def right_answer(self):
        return "".join(self.answer_given(map(result_of, self.all_orders)))

    @property
    def right_text(self):
        return _PREAMBLE * len(self.rounds) + self.right_answer


def result_of(order):
    return f"<{order}>"


class Model:
    def __init__(self, triggers):
        self._triggers = triggers
        # For the checks alone. No reply depends on them.
        self.refusals = []
        self.histories = defaultdict(set)

    async def complete(self, request):
        body = await request.json()
        *earlier, (directive, replies) = _turns(body["messages"])
        if refusal := why_refused(body):
            self.refusals.append(f"{directive.name}: {refusal}")
            return web.json_response({"error": {"message": refusal}}, status=400)
        self.histories[directive.name].add(
            tuple((each.name, said[-1]["content"]) for each, said in earlier)
        )
        if key := request.headers.get("authorization"):
            self._triggers.note(directive.name, Service.AGENT_SERVER, int(key[-1]))
        self._triggers.reach("model", "request", directive.name)

        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        with suppress(ConnectionError):
            await response.prepare(request)
            await self._stream(response, directive, replies)
        return response

    async def _stream(self, response, directive, replies):
        step = sum(message["role"] == "assistant" for message in replies)
        if step < len(directive.rounds):
            deltas, finish = [{"content": _PREAMBLE}, _calls(directive.orders(step))], "tool_calls"
        else:
            results = [message["content"] for message in replies if message["role"] == "tool"]
            deltas, finish = [{"content": word} for word in directive.answer_given(results)], "stop"
        for number, delta in enumerate(deltas):
            await asyncio.sleep(directive.pause)
            if directive.pause and number == len(deltas) // 2:
                self._triggers.reach("model", "mid-stream", directive.name)
            await response.write(chunk(delta))
        usage = event({"choices": [], "usage": USAGE})
        await response.write_eof(chunk(finish=finish) + usage + DONE)
        self._triggers.reach("model", "last chunk", directive.name)


def _turns(messages):
    """Each user message's directive, with the messages that follow it."""
    turns = []
    for message in messages:
        if message["role"] == "user":
            turns.append((msgspec.json.decode(message["content"], type=Directive), []))
        elif turns:
            turns[-1][1].append(message)
    return turns


def _calls(orders):
    # The ids repeat from step to step, as those of some real servers do.
    calls = [
        {
            "index": index,
            "id": f"call_{index}",
            "type": "function",
            "function": {"name": f"bank__{tool}", "arguments": f'{{"order": "{order}"}}'},
        }
        for index, (order, tool) in enumerate(orders.items())
    ]
    return {"tool_calls": calls}
