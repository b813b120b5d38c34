"""OperationService."""

import msgspec

from backstay.agent.v1 import operations_pb2
from backstay.shared.directory import Directory
from backstay.shared.engines import DIRECT
from backstay.shared.guard import Actor, Guard
from backstay.shared.inputs import DEFAULT_INPUT, require_runnable
from backstay.shared.paging import page_of
from backstay.shared.release import AGENT, Operation, Release
from backstay.shared.run_api.runs import require_runtime
from backstay.shared.workflows.graph import TEXT


class OperationServicer:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory

    async def list_operations(
        self, request: operations_pb2.ListOperationsRequest, caller: Actor
    ) -> operations_pb2.ListOperationsResponse:
        guard = await self._directory.confirm(caller)
        guard.require_release()
        declared = {
            k: each for k, each in guard.release.agent_operations.items() if not each.client
        }
        allowed = sorted(key for key in declared if guard.allows_use(caller.id, declared[key]))
        keys, cursor = page_of(allowed, request)
        return operations_pb2.ListOperationsResponse(
            operations=[_describe(declared[key], guard.release) for key in keys], next_cursor=cursor
        )

    async def get_operation(
        self, request: operations_pb2.GetOperationRequest, caller: Actor
    ) -> operations_pb2.GetOperationResponse:
        def judge(guard: Guard) -> operations_pb2.Operation:
            guard.confirm(caller)
            operation = guard.operation(caller.id, request.operation_key)
            require_runtime(operation, AGENT)
            require_runnable(operation)
            return _describe(operation, guard.release)

        return operations_pb2.GetOperationResponse(operation=await self._directory.judge(judge))


def _describe(operation: Operation, release: Release) -> operations_pb2.Operation:
    takes_message, gives_text = operation.input is None, operation.output is None
    commands = any(release.tools[key].kind == "command" for key in operation.tools)
    does_more = operation.engine != DIRECT and not operation.is_direct_tool
    return operations_pb2.Operation(
        operation_key=operation.key,
        description=operation.description,
        input_schema_json=msgspec.json.encode(DEFAULT_INPUT if takes_message else operation.input),
        output_schema_json=msgspec.json.encode(TEXT if gives_text else operation.output),
        takes_message=takes_message,
        gives_text=gives_text,
        max_images=operation.max_images,
        has_effects=commands or bool(operation.subagents or operation.team) or does_more,
        is_direct_tool=operation.is_direct_tool,
        streams_answer=gives_text and not operation.workflow,
        is_workflow=bool(operation.workflow),
    )
