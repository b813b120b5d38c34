"""The ledger's random histories, under limits: nothing is counted twice or stays reserved."""

from datetime import timedelta

from hypothesis import settings
from hypothesis.stateful import invariant

from backstay.internal.store.v1 import log_pb2 as log
from session_store.ledger.meters import Limit
from tests.store import test_ledger

ESTIMATE = 30


class MeteredHistories(test_ledger.Histories):
    def __init__(self):
        super().__init__()
        resets_at = self.ledger.now + timedelta(days=365)
        self.runs, self.tokens = (
            Limit(measure, "tenant", "", measure, "month", resets_at, 10**6, None, 0, 0, 0)
            for measure in ("runs", "tokens")
        )
        self.ledger.limits["tenant", ""] = [self.runs, self.tokens]

    def snapshot(self):
        return super().snapshot() + repr((self.ledger.limits, self.ledger.attempts))

    def append(self, lease, *events, **options):
        for event in events:
            if event.HasField("model_requested"):
                event.model_requested.quote.CopyFrom(log.Quote(output_tokens=ESTIMATE))
        return super().append(lease, *events, **options)

    @invariant()
    def each_request_is_reserved_or_else_charged_once(self):
        requests = sum(event.HasField("model_requested") for event in self.log)
        under_way = sum(len(run.open_work.attempts) for run in self.ledger.runs.values())
        assert len(self.ledger.attempts) == requests - under_way
        assert self.tokens.more_reserved == under_way * ESTIMATE
        assert self.tokens.more_used == (requests - under_way) * ESTIMATE
        assert self.runs.more_used == len(self.ledger.runs)


TestMeteredHistories = MeteredHistories.TestCase
TestMeteredHistories.settings = settings(max_examples=40, stateful_step_count=30)
