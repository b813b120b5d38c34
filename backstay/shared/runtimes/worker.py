"""A process of the pool. It runs one function at a time, and ends when its service does."""

import os
import pickle
import pkgutil
import resource
import socket
import sys
import threading
import traceback
from collections.abc import Generator
from typing import Any, BinaryIO

from backstay.errors import BackstayError

HEADER_BYTES = 8
# What a frame from a worker holds.
ITEM, RESULT, REFUSAL, BUG = range(4)


def frame(value: Any) -> bytes:
    data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(HEADER_BYTES) + data


def _serve(requests: BinaryIO, link: socket.socket) -> None:
    while size := int.from_bytes(requests.read(HEADER_BYTES)):
        try:
            name, arguments = pickle.loads(requests.read(size))
            result = pkgutil.resolve_name(name)(*arguments)
            if isinstance(result, Generator):
                for item in result:
                    link.sendall(frame((ITEM, item)))
                result = None
            link.sendall(frame((RESULT, result)))
        except BackstayError as error:
            link.sendall(frame((REFUSAL, (error.code, error.message, error.retryable))))
        except MemoryError:
            os._exit(1)
        except Exception as error:  # Its message may quote what was being read.
            places = traceback.extract_tb(error.__traceback__)
            where = [f"{each.filename}:{each.lineno}" for each in places]
            link.sendall(frame((BUG, (type(error).__name__, where))))


def _end_with_the_service() -> None:
    os.read(0, 1)  # Nothing is ever written to it.
    os._exit(0)


if __name__ == "__main__":
    descriptor, most_bytes = map(int, sys.argv[1:])
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_end_with_the_service, daemon=True).start()
    with socket.socket(fileno=descriptor) as connection:
        connection.setblocking(True)
        _serve(connection.makefile("rb"), connection)
