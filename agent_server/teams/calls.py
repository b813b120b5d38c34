"""Serves the calls of a team's tools. They run here, since no code of the project is in them."""

import asyncio
from weakref import WeakKeyDictionary

import msgspec

from agent_server.context.turn import Turn
from agent_server.delegation import Children, told_of
from agent_server.teams.board import Board
from agent_server.teams.lead import Lead
from agent_server.teams.member import Member, Worker
from agent_server.teams.tools import TOOLS, seat_of
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import ToolCall, ToolResult
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_events import RunEvents
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.schemas import compiled
from backstay.shared.store.commits import CommitStream


class Teams:
    def __init__(self, store: Peer, commits: CommitStream, children: Children) -> None:
        self._events = RunEvents(store, patient=True)
        self._commits = commits
        self._children = children
        self._boards = WeakKeyDictionary[Turn, tuple[Board, asyncio.Lock]]()

    async def call(self, run: ActiveRun, turn: Turn, call: ToolCall) -> ToolResult | None:
        """None while it waits. A step's calls go one at a time, in the order asked."""
        arguments = msgspec.json.decode(call.arguments_json)
        if mismatch := compiled(TOOLS[call.tool_key].parameters).mismatch(arguments):
            text = f"The arguments do not fit: {mismatch}."
            return ToolResult(error_code=Code.TOOL_ARGUMENTS_INVALID, text=text)
        if turn not in self._boards:
            self._boards[turn] = Board(self._events, seat_of(run).team_run_id), asyncio.Lock()
        board, lock = self._boards[turn]
        async with lock:
            parts = run, turn, call.tool_call_id, await board.catch_up(), self._events
            member: Member = Worker(*parts)
            if run.operation.team:
                member = Lead(*parts, self._children, self._commits)
            try:
                tool = getattr(member, call.tool_key.partition(".")[2])
                result: ToolResult | None = await tool(**arguments)
            except BackstayError as refusal:
                return told_of(refusal)
            return result
