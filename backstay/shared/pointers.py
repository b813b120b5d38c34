"""JSON pointers, as `send` lists them."""

from collections.abc import Iterable


def overlap(some: Iterable[str], others: Iterable[str]) -> tuple[str, ...]:
    """Pointers to the parts that both lists allow."""
    pairs = ((one, other) for other in others for one in some)
    return tuple(
        max(pair, key=len)
        for pair in pairs
        if f"{max(pair)}/".startswith(f"{min(pair)}/")  # A prefix sorts first.
    )


def steps_of(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
