"""What a request is expected to use. The store holds this against budgets until it knows."""

from backstay.internal.store.v1.log_pb2 import Quote
from backstay.shared.release import Deployment

# We do not have the model's tokenizer. Nearly all text lies between these two.
FEWEST_BYTES_PER_TOKEN = 3
MOST_BYTES_PER_TOKEN = 10
IMAGE_BYTES = 1500 * FEWEST_BYTES_PER_TOKEN  # A guess, since each model has its own rule.
_ANSWER_TOKENS = 4096
_MOST_TOKENS = 2**32 - 1


def prompt_tokens(deployment: Deployment) -> int:
    asked = deployment.parameters.get("max_completion_tokens") or deployment.parameters.get(
        "max_tokens"
    )
    window = deployment.context_tokens
    if isinstance(asked, int) and asked > 0:
        # A limit as large as the window means "no limit", and must not cost all the history.
        return window - min(asked, window // 2)
    return window - min(_ANSWER_TOKENS, window // 4)


def quote(deployment: Deployment, input_tokens: int, output_tokens: int) -> Quote:
    quoted = Quote(
        input_tokens=min(input_tokens, deployment.context_tokens),
        output_tokens=max(0, min(output_tokens, _MOST_TOKENS)),
    )
    if price := deployment.price:
        quoted.price.input, quoted.price.cached = price.input, price.cached
        quoted.price.output = price.output
    return quoted
