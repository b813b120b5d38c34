"""WebhookStoreService."""

from backstay.internal.store.v1 import webhooks_pb2 as messages
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared import metrics
from backstay.shared.audit import facts_json
from backstay.shared.limits import MAX_WEBHOOK_DAYS, MAX_WEBHOOK_SECONDS
from backstay.shared.storage.database import Database
from session_store.audit.log import AuditLog
from session_store.leasing import leasing

# Longer than an attempt, so that no other replica repeats one that is under way.
_FIRST_LEASE_SECONDS = MAX_WEBHOOK_SECONDS + 5
_MOST_DOUBLINGS = 8

_CLAIM = f"""
{leasing("webhook_deliveries", "id", _FIRST_LEASE_SECONDS, _MOST_DOUBLINGS, "AND tenant = $4")}
SELECT id::text, type, run_id::text, body, attempts FROM claimed ORDER BY claimed.id
"""
_NOTE_FAILURE = """
WITH done AS (UPDATE session_store.webhook_deliveries SET failure = $2 WHERE id = $1 RETURNING 1)
"""
_COUNT = """
SELECT owed.* FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS asked (name, of, place),
LATERAL (
    SELECT count(*), count(failure), min(created_at),
        substr(max(id::text || failure COLLATE "C"), 37)
    FROM session_store.webhook_deliveries WHERE consumer = name AND tenant = asked.of
) AS owed
ORDER BY place
"""
_TOO_OLD = f"""
SELECT id::text, consumer, tenant, type, run_id::text FROM session_store.webhook_deliveries
WHERE created_at < now() - interval '{MAX_WEBHOOK_DAYS} days' ORDER BY created_at LIMIT 100
"""
_DROP = "WITH done AS (DELETE FROM session_store.webhook_deliveries WHERE id = $1 RETURNING 1)"


class WebhookStoreServicer:
    def __init__(self, database: Database, audit_log: AuditLog) -> None:
        self._database = database
        self._audit_log = audit_log

    async def claim_webhook_deliveries(
        self, request: messages.ClaimWebhookDeliveriesRequest
    ) -> messages.ClaimWebhookDeliveriesResponse:
        rows = await self._database.fetch(
            _CLAIM, request.webhook, [*request.done_ids], request.limit, request.tenant
        )
        names = [field.name for field in messages.WebhookDelivery.DESCRIPTOR.fields]
        return messages.ClaimWebhookDeliveriesResponse(
            deliveries=[
                messages.WebhookDelivery(**dict(zip(names, row, strict=True))) for row in rows
            ]
        )

    async def note_webhook_failure(
        self, request: messages.NoteWebhookFailureRequest
    ) -> messages.NoteWebhookFailureResponse:
        await self._audit_log.fetch(
            request.action, _NOTE_FAILURE, request.delivery_id, request.failure
        )
        return messages.NoteWebhookFailureResponse()

    async def count_webhook_deliveries(
        self, request: messages.CountWebhookDeliveriesRequest
    ) -> messages.CountWebhookDeliveriesResponse:
        webhooks = request.webhooks
        rows = await self._database.fetch(
            _COUNT, [each.name for each in webhooks], [each.tenant for each in webhooks]
        )
        for webhook, (pending, failing, oldest, failure) in zip(webhooks, rows, strict=True):
            owed = type(webhook)(
                pending=pending, failing=failing, oldest_created_at=oldest, last_failure=failure
            )
            webhook.MergeFrom(owed)
        return messages.CountWebhookDeliveriesResponse(webhooks=webhooks)

    async def give_up_on_the_old(self) -> None:
        """Those of a webhook that has been removed go this way too."""
        while rows := await self._database.fetch(_TOO_OLD):
            for delivery_id, webhook, tenant, kind, run_id in rows:
                dropped = Action(
                    tenant=tenant,
                    name="webhook.drop",
                    target=webhook,
                    run_id=run_id,
                    facts_json=facts_json({"deliveryId": delivery_id, "type": kind}),
                )
                if await self._audit_log.fetch(dropped, _DROP, delivery_id):
                    metrics.WEBHOOK_DELIVERIES.labels(webhook, "dropped").inc()
