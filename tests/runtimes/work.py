"""What the tests have a pool's workers do."""

import os
import time

from backstay.errors import BackstayError, Code


def facts():
    return os.getpid(), dict(os.environ)


def count(up_to):
    yield from range(up_to)


def refuse():
    raise BackstayError(Code.DOCUMENT_UNREADABLE, "It is encrypted.")


def stumble(secret):
    raise ValueError(secret)


def allocate(size):
    return len(bytearray(size))


def hang(pid_file):
    pid_file.write_text(f"{os.getpid()}\n")
    time.sleep(600)
