"""Schedules and webhooks."""

from datetime import datetime

from backstay.admin.v1 import background_pb2
from backstay.client.calls import Call, Page, listing
from backstay.client.mirrors import mirrors


@mirrors(background_pb2.Firing)
class Firing:
    """`outcome` is `pending`, `started`, `skipped`, `missed` or `refused`."""

    due_at: datetime
    outcome: str
    run_id: str | None
    error_code: str | None
    error_message: str | None


@mirrors(background_pb2.Schedule)
class Schedule:
    name: str
    cron: str
    timezone: str
    operation_key: str
    actor_id: str
    next_at: datetime | None
    last_firing: Firing | None


@mirrors(background_pb2.Webhook)
class Webhook:
    """`failing` counts those of the `pending` deliveries that have failed at least once."""

    name: str
    host: str
    tenant: str
    events: tuple[str, ...]
    pending: int
    failing: int
    oldest_created_at: datetime | None
    last_failure: str | None


def list_schedules(*, page_size: int | None = None) -> Call[Page[Schedule]]:
    """Iterates over the schedules by name, with each one's next and last firing."""
    return listing(background_pb2.ListSchedulesRequest, "schedules", limit=page_size)


def list_webhooks(*, page_size: int | None = None) -> Call[Page[Webhook]]:
    """Iterates over the webhooks by name, with what each is owed."""
    return listing(background_pb2.ListWebhooksRequest, "webhooks", limit=page_size)
