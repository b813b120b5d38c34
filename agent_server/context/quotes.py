"""What a request is expected to use. The store holds this against budgets until it knows."""

from backstay.internal.store.v1.log_pb2 import Quote
from backstay.shared.release import Deployment

_MOST_TOKENS = 2**32 - 1


def quote(deployment: Deployment, input_tokens: int, output_tokens: int) -> Quote:
    quoted = Quote(
        input_tokens=min(input_tokens, deployment.context_tokens),
        output_tokens=max(0, min(output_tokens, _MOST_TOKENS)),
    )
    if price := deployment.price:
        quoted.price.input, quoted.price.cached = price.input, price.cached
        quoted.price.output = price.output
    return quoted
