import time


def eventually(condition, seconds=20):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Not true within {seconds} seconds: {condition}"
        time.sleep(0.01)
    return value
