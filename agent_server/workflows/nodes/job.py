"""A job node: another operation, as a run that outlives this one."""

from hashlib import sha256

import msgspec

from agent_server.delegation import Children, as_parent
from agent_server.workflows.execution import Result, Task
from agent_server.workflows.nodes.subagent import take_result
from backstay.agent.v1.events_pb2 import ToolRequested
from backstay.internal.store.v1.log_pb2 import Event, WaitStarted
from backstay.sdk.tools import without_retries
from backstay.shared.children import Order
from backstay.shared.ids import id_within
from backstay.shared.jobs import Jobs
from backstay.shared.workflows.graph import Job


async def submit_job(jobs: Jobs, children: Children, node: Job, task: Task) -> Result | None:
    run, execution = task.run, task.execution
    place = without_retries(task.id)  # So that a retry finds the same job.
    job_id = id_within(run.lease.run_id, place)
    if not execution.has("wait_started"):
        await run.confirm_authority()  # Only the run's holder submits, and after what led here.
        input_json = msgspec.json.encode(task.given["input"])
        await jobs.submit(
            as_parent(run),
            Order(node.operation, input_json, task.uses, node.tools, node.budget, task.quoted),
            run_id=job_id,
            key=place,
            delay_seconds=task.given["delay_seconds"],
            # A retry may put another item in this place, which the first one's job would not serve.
            request_digest=sha256(input_json).digest() if "[" in place else b"",
        )
        if not node.wait:
            return Result({"runId": job_id})
        events = [
            Event(tool_requested=ToolRequested(tool_call_id=task.id, tool_key=node.operation)),
            Event(
                wait_started=WaitStarted(wait_id=task.id, step_id=execution.id, job_run_id=job_id)
            ),
        ]
        task.will_call(node.operation)
        await run.commit_authorized(lambda _: (events, None))
        execution.events += events
    return await take_result(children, node, task, place)
