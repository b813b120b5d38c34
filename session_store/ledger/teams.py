"""What the members of a team tell each other is kept in one place and order: the lead's log."""

from collections.abc import Iterator

from backstay.internal.store.v1.log_pb2 import POST_KIND_MESSAGE, Event, MailArrived
from backstay.shared.release import ALL_MEMBERS, LEAD
from session_store.ledger import children
from session_store.ledger.events import record, wake_if_settled
from session_store.ledger.records import Run, Status
from session_store.ledger.state import Ledger


def post(ledger: Ledger, author: Run, event: Event) -> None:
    posted, origin = event.team_posted, author.open_work.origin
    lead = ledger.relative(origin.parent) if origin and posted.author != LEAD else author
    if lead is None:  # It is unread, so this is decided again.
        return
    posted.posted_at.FromDatetime(ledger.now)
    record(ledger, lead, event)
    if posted.kind == POST_KIND_MESSAGE:
        for run in _runs_of(ledger, lead, posted.recipient):
            if run is not author:
                record(ledger, run, Event(mail_arrived=MailArrived()))
                wake_if_settled(ledger, run)


def _runs_of(ledger: Ledger, lead: Run, recipient: str) -> Iterator[Run]:
    """One that has not started has no log yet, and finds its mail when it looks."""
    if recipient in (LEAD, ALL_MEMBERS):
        yield lead
    for child in children.of_step(ledger, lead, None) if recipient != LEAD else ():
        member = (bound := child.delegation) and bound.seat.member
        if member and recipient in (member, ALL_MEMBERS) and child.status != Status.ACCEPTED:
            yield child
