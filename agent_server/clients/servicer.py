"""ClientSessionService."""

import re
from functools import partial
from hashlib import sha256

import msgspec

from agent_server.clients import terms
from backstay.agent.v1 import client_sessions_pb2 as public
from backstay.enum_words import enum_words
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import client_sessions_pb2 as stored
from backstay.internal.store.v1.changes_pb2 import Admit, Change, CloseSession
from backstay.internal.store.v1.client_sessions_pb2_grpc import ClientSessionStoreServiceStub
from backstay.internal.store.v1.log_pb2 import RunStarted
from backstay.shared.audit import action
from backstay.shared.bound_tokens import BoundTokens
from backstay.shared.budgets import narrow
from backstay.shared.capacity import Capacity
from backstay.shared.chat_completions import decode_request
from backstay.shared.client_sessions import ClientAnswer, new_client_session_id
from backstay.shared.directory import Directory
from backstay.shared.guard import READ_RUNS, Actor, Guard
from backstay.shared.ids import new_id, not_found
from backstay.shared.inputs import require_size
from backstay.shared.limits import MAX_CLIENT_SESSION_SECONDS
from backstay.shared.release import CLIENT_NAME
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_api.runs import RunServicer, require_idempotency_key
from backstay.shared.runner.runner import Runner
from backstay.shared.screening import Screen
from backstay.shared.store.commits import CommitStream

_FOR_THE_PAGE = ("CreateClientCompletion", "CreateClientReceipt", "CloseClientSession")
_FOR_ONE_RUN = ("WatchRun", "GetRunResult", "CancelRun")
_OUTCOMES = enum_words(public.ClientToolOutcome.DESCRIPTOR)


class ClientSessionServicer:
    def __init__(
        self,
        store: Peer,
        commits: CommitStream,
        directory: Directory,
        runner: Runner,
        capacity: Capacity,
        runs: RunServicer,
    ) -> None:
        self._call = partial(store.call, repeatable=True)
        self._stub = ClientSessionStoreServiceStub(store.channel)
        self._tokens = BoundTokens(store.settings.service_token.get_secret_value())
        self._commits = commits
        self._directory = directory
        self._runner = runner
        self._capacity = capacity
        self._runs = runs

    async def create_client_session(
        self, request: public.CreateClientSessionRequest, caller: Actor
    ) -> public.CreateClientSessionResponse:
        key, origin = request.operation_key, request.origin
        _, declared = terms.client_operation(await self._directory.refresh(), caller, key, origin)
        terms.require_tools(request.tools, declared.tools)
        seconds = request.seconds if request.HasField("seconds") else declared.session_seconds
        if not 1 <= seconds <= declared.session_seconds:
            message = f"`seconds` must be from 1 to {declared.session_seconds} for {key}."
            raise BackstayError(Code.INVALID_INPUT, message)

        session_id = new_client_session_id(origin)
        token, expires_at = self._tokens.make(
            caller.credential, _FOR_THE_PAGE, seconds, client_session_id=session_id
        )
        tools = list(dict.fromkeys(request.tools or declared.tools))
        session = public.ClientSession(
            client_session_id=session_id,
            operation_key=key,
            origin=origin,
            tools=tools,
        )
        session.expires_at.FromMilliseconds(int(1000 * expires_at))
        opening = action(
            caller, "client-session.open", session_id, operationKey=key, origin=origin, tools=tools
        )
        await self._call(
            self._stub.WriteClientSession,
            stored.WriteClientSessionRequest(session=session, action=opening),
        )
        session = await self._read(caller, session_id, with_usage=True)
        return public.CreateClientSessionResponse(session=session, token=token)

    async def get_client_session(
        self, request: public.GetClientSessionRequest, caller: Actor
    ) -> public.GetClientSessionResponse:
        session = await self._read(caller, request.client_session_id, with_usage=True)
        return public.GetClientSessionResponse(session=session)

    async def close_client_session(
        self, request: public.CloseClientSessionRequest, caller: Actor
    ) -> public.CloseClientSessionResponse:
        await self._directory.confirm(caller)
        session_id = request.client_session_id
        terms.require_origin(await self._read(caller, session_id), caller, request.origin)
        closing = CloseSession(actor_id=caller.id, cancels_runs=True)
        await self._commits.commit(Change(session_id=session_id, close_session=closing))
        session = await self._read(caller, session_id, with_usage=True)
        return public.CloseClientSessionResponse(session=session)

    async def create_client_completion(
        self, request: public.CreateClientCompletionRequest, caller: Actor
    ) -> public.CreateClientCompletionResponse:
        require_idempotency_key(request.idempotency_key)
        session = await self._read(caller, request.client_session_id)
        terms.require_origin(session, caller, request.origin)
        terms.require_open(session)
        body = request.request_json
        offered = [each.name for each in decode_request(body).functions]

        def admission(guard: Guard) -> Change:
            key, origin = session.operation_key, session.origin
            operation, declared = terms.client_operation(guard, caller, key, origin)
            terms.require_tools(offered, session.tools, declared.tools)
            require_size(operation, len(body))
            started = RunStarted(message=f"(A request of the page at {origin})", input_json=body)
            if operation.budget:
                narrow(started.budget, operation.budget)
            Screen.of(guard.release, operation).pin(started)
            active = self._runner.active_by_operation
            admit = Admit(
                tenant=caller.tenant,
                actor_id=caller.id,
                operation_key=key,
                release_digest=guard.release_digest,
                # The page has keys of its own, and can neither take nor find out its owner's.
                idempotency_key=f"{session.client_session_id}\n{request.idempotency_key}",
                request_digest=sha256(body).digest(),
                timeout_seconds=operation.timeout_seconds,
                started=started,
                no_room=self._capacity.no_room(guard.release, operation, active),
            )
            return Change(
                session_id=session.client_session_id,
                run_id=new_id(),
                directory_revision=guard.revision,
                admit=admit,
            )

        run = await self._directory.judge_and_commit(admission, self._runner.admit)
        response = public.CreateClientCompletionResponse(run=run)
        if caller.credential.bounds:
            response.run_token, _ = self._tokens.make(
                caller.credential, _FOR_ONE_RUN, MAX_CLIENT_SESSION_SECONDS, run_id=run.run_id
            )
        return response

    async def create_client_receipt(
        self, request: public.CreateClientReceiptRequest, caller: Actor
    ) -> public.CreateClientReceiptResponse:
        if request.outcome not in _OUTCOMES:
            raise BackstayError(Code.INVALID_INPUT, "`outcome` is succeeded, failed or declined.")
        if request.HasField("action") and not re.fullmatch(CLIENT_NAME, request.action):
            message = "`action` is a name of 1 to 64 ASCII letters, digits, - and _."
            raise BackstayError(Code.INVALID_INPUT, message)
        await self._directory.confirm(caller)
        session = await self._read(caller, session_id := request.client_session_id)
        terms.require_origin(session, caller, request.origin)
        terms.require_open(session)

        run_id = request.completion_id.removeprefix("chatcmpl-")
        receipt = public.ClientReceipt(
            receipt_id=new_id(),
            run_id=run_id,
            tool_call_id=request.tool_call_id,
            tool=await self._tool_called(caller, session, run_id, request.tool_call_id),
            outcome=request.outcome,
            action=request.action or None,
        )
        facts = {"toolCallId": receipt.tool_call_id, "outcome": _OUTCOMES[receipt.outcome]}
        facts |= {"action": receipt.action} if receipt.action else {}
        told = action(caller, "client-tool.receipt", receipt.tool, run_id=run_id, **facts)
        written = await self._call(
            self._stub.WriteClientReceipt,
            stored.WriteClientReceiptRequest(
                client_session_id=session_id, receipt=receipt, action=told
            ),
        )
        if not written.HasField("receipt"):
            raise terms.ended()
        if (written.receipt.outcome, written.receipt.action) != (receipt.outcome, receipt.action):
            raise BackstayError(Code.RUN_CONFLICT, "The call has a receipt that says otherwise.")
        return public.CreateClientReceiptResponse(receipt=written.receipt)

    async def list_client_receipts(
        self, request: public.ListClientReceiptsRequest, caller: Actor
    ) -> public.ListClientReceiptsResponse:
        wanted = stored.FindClientReceiptsRequest(actor_id=caller.id, asked=request)
        found: stored.FindClientReceiptsResponse = await self._call(
            self._stub.FindClientReceipts, wanted
        )
        return found.page

    async def _read(
        self, caller: Actor, session_id: str, *, with_usage: bool = False
    ) -> public.ClientSession:
        wanted = stored.ReadClientSessionRequest(
            actor_id=caller.id, client_session_id=session_id, with_usage=with_usage
        )
        return terms.note_expiry((await self._call(self._stub.ReadClientSession, wanted)).session)

    async def _tool_called(
        self, caller: Actor, session: public.ClientSession, run_id: str, tool_call_id: str
    ) -> str:
        found = await self._runs.read(run_id, caller, READ_RUNS, with_result=True)
        run, output = found.run, found.result.output_json
        if (run.session_id, run.operation_key) != (
            session.client_session_id,
            session.operation_key,
        ):
            raise not_found("run")
        for call in msgspec.json.decode(output, type=ClientAnswer).tool_calls if output else ():
            if call.id == tool_call_id:
                return call.name
        raise not_found("tool call")
