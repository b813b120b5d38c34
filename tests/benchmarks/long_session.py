"""What a late turn costs beside turn 20, and how a session's storage grows.

The window is full by turn 20. A cold turn is a session's first on an agent server that has just
started, and has served another session once.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from tests.context.support import PROJECT, Chat, restart_agent_server
from tests.support.mesh import Mesh
from tests.support.scripted_model import ScriptedModel, says

EARLY = 20
OPERATIONS = {"truncate": "desk.chat", "summarize": "desk.recap"}
_STORED = """
SELECT sum(pg_column_size(events.*)) FROM session_store.events AS events WHERE session_id = $1
"""


def take_turn(chat, sources):
    """In milliseconds, from the request to the result."""
    began = time.perf_counter()
    chat.turn("word " * 80 + str(sources), says("word " * 40), says("A summary. " * 40))
    return 1000 * (time.perf_counter() - began)


def measure(mesh, model, operation, turns, samples, sources):
    def grown(chat, turns):
        while len(chat.runs) < turns:
            take_turn(chat, sources)
        return chat

    def new_chat(turns):
        return grown(Chat(mesh.admin, model, operation), turns)

    long = new_chat(0)
    for count in (turns // 8, turns // 4, turns // 2, turns - 1):
        ((stored,),) = mesh.sql(_STORED, grown(long, count).session_id)
        print(f"after {count:6,} turns: {stored:12,} bytes of events, {stored // count:,} a turn")

    times = defaultdict(list)
    for sample in range(samples):
        for state in ("warm", "cold"):
            chats = [("early", new_chat(EARLY - 1)), ("late", long)]
            if state == "cold":
                restart_agent_server(mesh)
                new_chat(2)
            for when, chat in chats[:: -1 if sample % 2 else 1]:
                times[state, when].append(take_turn(chat, sources))
    for state in ("warm", "cold"):
        early, late = median(times[state, "early"]), median(times[state, "late"])
        print(
            f"{state}: turn {EARLY} takes {early:.1f} ms, and turn {turns:,} {late:.1f} ms: "
            f"{late / early:.2f} times as long (medians of {samples})"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=2000)
    parser.add_argument("--samples", type=int, default=9)
    parser.add_argument("--history", choices=OPERATIONS, default="truncate")
    parser.add_argument("--sources", type=int, help="give each turn 8 passages out of so many")
    options = parser.parse_args()
    operation = "desk.reading" if options.sources else OPERATIONS[options.history]
    with (
        tempfile.TemporaryDirectory() as directory,
        ScriptedModel() as model,
        Mesh(Path(directory), PROJECT, MODEL_URL=model.url) as mesh,
    ):
        measure(mesh, model, operation, options.turns, options.samples, options.sources)


if __name__ == "__main__":
    main()
