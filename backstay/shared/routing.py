"""Which deployments may serve an operation. Composition and the loop ask the same questions."""

from functools import lru_cache
from urllib.parse import urlsplit

from backstay.shared.engines import ENGINES
from backstay.shared.mcp_client.servers import McpServer
from backstay.shared.network.policy import Policy, Refused, foresee
from backstay.shared.release import Deployment, Operation, Webhook


def needs_of(operation: Operation) -> set[str]:
    """The capabilities that it cannot do without."""
    if engine := ENGINES.get(operation.engine):
        return engine.needs
    client_tools = operation.client and operation.client.tools
    calls = operation.tools or operation.subagents or operation.is_in_team or client_tools
    needs = {"tools"} if calls else set()
    return needs | {"vision"} if operation.max_images else needs


def why_unfit(deployment: Deployment, needs: set[str], *, sensitive: bool) -> str | None:
    """Completes "The deployment ...". None if it may be tried."""
    if lacking := needs.difference(deployment.capabilities):
        return f"lacks the capability {' and '.join(sorted(lacking))}"
    if sensitive and deployment.relay:
        return "is a relay, and the operation is sensitive"
    if sensitive and why_refused(deployment, sensitive=True):
        return "is public, and the operation is sensitive"
    return None


def policy_of(deployment: Deployment | Webhook | McpServer, *, sensitive: bool = False) -> Policy:
    why = ""
    if sensitive:
        why = "the operation is sensitive"
    elif deployment.ca_certificates:
        why = "a private authority is for private hosts"
    return Policy(deployment.allowed_hosts, intranet_is_open=True, intranet_only=why)


def why_refused(
    deployment: Deployment | Webhook | McpServer, *, sensitive: bool = False
) -> str | None:
    """What can be told of its endpoint without a lookup. Completes "The host ..."."""
    return _why_refused(policy_of(deployment, sensitive=sensitive), deployment.endpoint)


@lru_cache(maxsize=256)
def _why_refused(policy: Policy, endpoint: str) -> str | None:
    url = urlsplit(endpoint)
    try:
        if endpoint:
            foresee(policy, url.scheme, url.hostname or "")
    except Refused as refusal:
        return refusal.why
    return None
