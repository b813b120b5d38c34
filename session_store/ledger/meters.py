"""The records that usage is counted in. Money is in the units of `backstay.shared.money`."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from backstay.internal.store.v1.log_pb2 import ModelRequested


class Measure(StrEnum):
    RUNS = "runs"
    TOKENS = "tokens"
    COST = "cost"


class Reservation(Struct, array_like=True):
    """What an attempt under way is expected to use, and at what price."""

    deployment: str
    input_tokens: int
    output_tokens: int
    price: tuple[int, int, int] | None  # Of an input, a cached and an output token.
    limit_ids: list[str]  # The budgets that it is held against.

    @classmethod
    def of(cls, request: ModelRequested) -> "Reservation":
        quote, price = request.quote, None
        if quote.HasField("price"):
            price = (quote.price.input, quote.price.cached, quote.price.output)
        return cls(request.egress.deployment, quote.input_tokens, quote.output_tokens, price, [])

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> int:
        return self.cost_of(self.input_tokens, self.output_tokens) or 0

    def cost_of(self, given: int, made: int, cached: int = 0) -> int | None:
        if self.price is None:
            return None
        input_price, cached_price, output_price = self.price
        cached = min(cached, given)
        return (given - cached) * input_price + cached * cached_price + made * output_price


class Attempt(NamedTuple):
    tenant: str
    run_id: str
    sequence: int
    step_id: str
    actor_id: str
    operation_key: str
    deployment: str
    served: bool
    source: int
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    reasoning_tokens: int | None
    first_token_seconds: float | None
    input_price: int | None
    cached_price: int | None
    output_price: int | None
    cost: int | None
    estimated_tokens: int
    estimated_cost: int | None
    pages: int | None = None
    audio_seconds: float | None = None
    characters: int | None = None

    @property
    def is_unknown(self) -> bool:
        lacks_tokens = self.input_tokens is None or self.output_tokens is None
        others = self.pages, self.audio_seconds, self.characters
        return self.served and lacks_tokens and others == (None, None, None)

    @property
    def charged_tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0) + self.estimated_tokens

    @property
    def charged_cost(self) -> int:
        return (self.cost or 0) + (self.estimated_cost or 0)


class Limit(Struct):
    """The counters stay as they were read, and the batch's own share is kept beside them.

    Replicas add their shares up, so they do not overtake each other while there is room for both.
    """

    id: str
    tenant: str
    actor_id: str  # Empty when the whole tenant shares it.
    measure: str
    period: str
    resets_at: datetime
    amount: int
    ceiling: int | None
    used: int
    estimated: int
    reserved: int

    more_used: int = 0
    more_estimated: int = 0
    more_reserved: int = 0
    # The most that the batch had itself taken at a moment when it relied on something being left.
    taken_before_grant: int | None = None

    @property
    def is_spent(self) -> bool:
        return self.used + self.more_used >= self.amount

    @property
    def left(self) -> int:
        return max(0, self.amount - self.used - self.reserved - self.more_used - self.more_reserved)

    def grant(self, *, used: int = 0, reserved: int = 0) -> None:
        taken, before = self.more_used + self.more_reserved, self.taken_before_grant
        self.taken_before_grant = taken if before is None else max(before, taken)
        self.more_used += used
        self.more_reserved += reserved
