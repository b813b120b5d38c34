"""Which earlier messages a caller may send with a run."""

from collections.abc import Sequence

from backstay.agent.v1.runs_pb2 import HistoryMessage, HistoryRole
from backstay.errors import BackstayError, Code
from backstay.shared.limits import MAX_CHAT_MESSAGES, MAX_REQUEST_BYTES
from backstay.shared.release import Operation


def checked_history(
    operation: Operation, history: Sequence[HistoryMessage]
) -> Sequence[HistoryMessage]:
    """What the run's first event keeps of it."""
    size = sum(len(each.text.encode()) for each in history)
    if len(history) > MAX_CHAT_MESSAGES or size > MAX_REQUEST_BYTES:
        message = (
            f"The history is over {MAX_CHAT_MESSAGES:,} messages or {MAX_REQUEST_BYTES:,} bytes."
        )
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
    if not all(each.role and each.role in HistoryRole.values() for each in history):
        message = "Each message of the history needs a role: user, assistant or system."
        raise BackstayError(Code.INVALID_INPUT, message)
    if operation.workflow:  # Its nodes are shown no earlier turn of a session either.
        return ()
    filtered = operation.prepare or operation.prompt is not None or operation.input is not None
    if filtered and not operation.trust_history:
        raise BackstayError(
            Code.INVALID_INPUT,
            f"Earlier messages would get round the hook, prompt or input of {operation.key}. "
            "Send only the last, or give the operation `trust_history: true`.",
        )
    return history
