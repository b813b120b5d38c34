"""Whether a tool host's code can serve a run that pinned another release."""

from collections.abc import Callable

import msgspec

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import releases_pb2_grpc
from backstay.internal.store.v1.releases_pb2 import ReadToolHostsRequest
from backstay.shared.directory import Directory
from backstay.shared.json_input import Schema
from backstay.shared.release import Release
from backstay.shared.rpc.channel import Peer

# Why the code of a release cannot serve a call, or None if it can.
Misfit = Callable[[Release], str | None]


def tool_misfit(pinned: Release, key: str, arguments_json: bytes, offered: Release) -> str | None:
    """A changed schema matters only if it refuses arguments that the model was right to send."""
    if key not in offered.tools:
        return f"No tool host has code for {key}."
    now, then = offered.tools[key].parameters, pinned.tools.get(key)
    if then is None or then.parameters == now:
        return None
    arguments = msgspec.json.decode(arguments_json)
    if Schema(now).mismatch(arguments) and not Schema(then.parameters).mismatch(arguments):
        return f"The arguments of {key} have changed since the release that the run pinned."
    return None


def hook_misfit(key: str, offered: Release) -> str | None:
    operation = offered.operations.get(key)
    return None if operation and operation.prepare else f"No tool host has the hook of {key}."


class Compatibility:
    def __init__(self, store: Peer, directory: Directory) -> None:
        self._store = store
        self._stub = releases_pb2_grpc.ReleaseStoreServiceStub(store.channel)
        self._directory = directory

    async def require(self, own: Release, misfit: Misfit) -> None:
        """The refusal is retryable when another tool host fits, or ought to come that does."""
        if (why := misfit(own)) is None:
            return
        found = await self._store.call(
            self._stub.ReadToolHosts, ReadToolHostsRequest(), repeatable=True
        )
        digests = {found.current_digest, *(host.release_digest for host in found.tool_hosts)}
        others = [await self._directory.release(digest) for digest in digests if digest]
        elsewhere = any(misfit(release) is None for release in others)
        raise BackstayError(Code.RELEASE_INCOMPATIBLE, why, retryable=elsewhere)
