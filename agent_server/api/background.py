"""BackgroundService."""

from datetime import UTC

from agent_server.api.administration import Administration
from agent_server.background.schedules import Schedules
from backstay.admin.v1 import background_pb2 as messages
from backstay.internal.store.v1.webhooks_pb2 import CountWebhookDeliveriesRequest
from backstay.internal.store.v1.webhooks_pb2_grpc import WebhookStoreServiceStub
from backstay.shared.cron import instant_after
from backstay.shared.guard import READ_BACKGROUND, Actor
from backstay.shared.paging import page_of
from backstay.shared.rpc.channel import Peer


class BackgroundServicer:
    def __init__(self, store: Peer, administration: Administration, schedules: Schedules) -> None:
        self._store = store
        self._stub = WebhookStoreServiceStub(store.channel)
        self._administration = administration
        self._schedules = schedules

    async def list_schedules(
        self, request: messages.ListSchedulesRequest, caller: Actor
    ) -> messages.ListSchedulesResponse:
        guard = await self._administration.read(caller, READ_BACKGROUND)
        own = {
            name: each
            for name, each in guard.release.schedules.items()
            if guard.manages(caller, each.tenant, READ_BACKGROUND)
        }
        names, next_cursor = page_of(sorted(own), request)
        schedules = [own[name] for name in names]
        tracked = await self._schedules.track(schedules)
        page = messages.ListSchedulesResponse(next_cursor=next_cursor)
        for each in schedules:
            state = tracked.schedules[each.name]
            page.schedules.add(
                name=each.name,
                cron=each.cron,
                timezone=each.timezone,
                operation_key=each.operation,
                actor_id=each.actor,
                next_at=instant_after(each, tracked.now.ToDatetime(UTC)),
                last_firing=state.last_firing if state.HasField("last_firing") else None,
            )
        return page

    async def list_webhooks(
        self, request: messages.ListWebhooksRequest, caller: Actor
    ) -> messages.ListWebhooksResponse:
        guard = await self._administration.read(caller, READ_BACKGROUND)
        own = {
            name: messages.Webhook(
                name=name, host=each.host, tenant=each.tenant, events=each.events
            )
            for name, each in guard.release.webhooks.items()
            if guard.manages(caller, each.tenant, READ_BACKGROUND)
        }
        names, next_cursor = page_of(sorted(own), request)
        counting = CountWebhookDeliveriesRequest(webhooks=[own[name] for name in names])
        found = await self._store.call(self._stub.CountWebhookDeliveries, counting, repeatable=True)
        return messages.ListWebhooksResponse(webhooks=found.webhooks, next_cursor=next_cursor)
