"""Delivers what the store owes to webhooks. Each has its own consumer, so none delays another."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial

import httpx

from backstay.errors import Code
from backstay.internal.store.v1 import webhooks_pb2 as messages
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.webhooks_pb2 import WebhookDelivery
from backstay.internal.store.v1.webhooks_pb2_grpc import WebhookStoreServiceStub
from backstay.shared import metrics
from backstay.shared.audit import Auditor, facts_json
from backstay.shared.directory import Directory
from backstay.shared.limits import MAX_WEBHOOK_SECONDS
from backstay.shared.network.connections import Connections
from backstay.shared.network.policy import Refused
from backstay.shared.outbox import draining
from backstay.shared.release import Webhook
from backstay.shared.routing import policy_of
from backstay.shared.rpc.channel import Peer
from backstay.shared.tasks import repeating
from backstay.shared.webhook_signing import keys_in, signed_headers

_FOLLOW_SECONDS = 2
_HEADERS = {"content-type": "application/json", "user-agent": "backstay"}


class Webhooks:
    def __init__(self, store: Peer, directory: Directory) -> None:
        self._store = store
        self._stub = WebhookStoreServiceStub(store.channel)
        self._directory = directory
        self._auditor = Auditor(store)
        self._connections = Connections()
        self._served: dict[str, Webhook] = {}
        self._consumers = AsyncExitStack()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        following = repeating(self._follow_the_release, pause=_FOLLOW_SECONDS)
        async with aclosing(self._connections), self._consumers, following:
            yield

    async def _follow_the_release(self) -> None:
        declared = await self._directory.judge(lambda guard: guard.release.webhooks)
        if declared != self._served:
            await self._consumers.aclose()
            self._served = declared
            for webhook in declared.values():
                consumer = draining(partial(self._claim, webhook), partial(self._deliver, webhook))
                await self._consumers.enter_async_context(consumer)

    async def _claim(
        self, webhook: Webhook, done_ids: Sequence[str], limit: int
    ) -> Sequence[WebhookDelivery]:
        request = messages.ClaimWebhookDeliveriesRequest(
            webhook=webhook.name, tenant=webhook.tenant, done_ids=done_ids, limit=limit
        )
        claimed = await self._store.call(self._stub.ClaimWebhookDeliveries, request)
        return claimed.deliveries

    async def _deliver(self, webhook: Webhook, deliveries: Sequence[WebhookDelivery]) -> list[str]:
        await self._auditor.record(*(_action("send", webhook, each) for each in deliveries))
        taken = await asyncio.gather(*(self._attempt(webhook, each) for each in deliveries))
        return [each.delivery_id for each, ok in zip(deliveries, taken, strict=True) if ok]

    async def _attempt(self, webhook: Webhook, delivery: WebhookDelivery) -> bool:
        code = ""
        try:
            failure = await self._post(webhook, delivery)
        except Refused as refusal:
            code, failure = Code.EGRESS_REFUSED, f"The host {refusal.why}."
        except TimeoutError:
            failure = f"No answer came within {MAX_WEBHOOK_SECONDS} seconds."
        except Exception as error:  # The transport lets some of aiohttp's own through.
            failure = f"The request failed with {type(error).__name__}."
        metrics.WEBHOOK_DELIVERIES.labels(webhook.name, "failed" if failure else "delivered").inc()
        if failure:
            failed = _action("fail", webhook, delivery, code, failure=failure)
            noting = messages.NoteWebhookFailureRequest(
                delivery_id=delivery.delivery_id, failure=failure, action=failed
            )
            await self._store.call(self._stub.NoteWebhookFailure, noting)
        return not failure

    async def _post(self, webhook: Webhook, delivery: WebhookDelivery) -> str | None:
        """Gives why it failed. That quotes nothing of the URL or the answer."""
        try:
            keys = keys_in(os.environ.get(webhook.secret_variable, ""))
        except ValueError:
            return f"The agent server has no valid secret in {webhook.secret_variable}."
        signed = signed_headers(keys, delivery.delivery_id, int(time.time()), delivery.body)
        request = httpx.Request(
            "POST", webhook.endpoint, headers=_HEADERS | signed, content=delivery.body.encode()
        )
        request.extensions["timeout"] = {}
        async with asyncio.timeout(MAX_WEBHOOK_SECONDS):
            response = await self._connections.send(
                request, [policy_of(webhook)], webhook.ca_certificates
            )
            await response.aclose()
        return None if response.is_success else f"The answer was HTTP {response.status_code}."


def _action(
    verb: str, webhook: Webhook, delivery: WebhookDelivery, code: str = "", **facts: str
) -> Action:
    known = {"deliveryId": delivery.delivery_id, "type": delivery.type, "host": webhook.host}
    return Action(
        tenant=webhook.tenant,
        name=f"webhook.{verb}",
        target=webhook.name,
        run_id=delivery.run_id,
        code=code,
        facts_json=facts_json({**known, "attempt": delivery.attempt, **facts}),
    )
