"""Loaded by Schemathesis, in its own process. Random ids alone would stop at 404."""

import json
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path

import schemathesis

from backstay.shared.ids import is_id

_KNOWN = json.loads(os.environ["KNOWN_VALUES"])
_ACTORS = (os.environ["CALLER"], *_KNOWN["Actor.id"])


@schemathesis.hook
def before_call(_context, case, kwargs):
    """Two times in three, a value is replaced by a real one. The value decides, so it repeats."""
    operation = case.operation.definition.raw["operationId"]
    noun = re.findall("[A-Z]?[a-z]+", operation)[-1]
    for fields in (case.path_parameters, case.query, case.headers, case.body):
        for name, value in [*fields.items()] if isinstance(fields, Mapping) else ():
            real = next(
                filter(None, map(_KNOWN.get, (f"{operation}.{name}", f"{noun}.{name}", name))), None
            )
            # Schemathesis also learns ids from answers. With them it could disable or demote the
            # caller, erase the owner of all that is known, or watch a run that never ends.
            is_unsafe = value in _ACTORS or (operation.endswith("WatchRun") and is_id(str(value)))
            if real and (is_unsafe or zlib.crc32(ascii(value).encode()) % 3):
                fields[name] = real[0]


@schemathesis.hook
def after_call(_context, case, response):
    sent_token = response.request.headers.get("Authorization") == os.environ["AUTHORIZATION"]
    call = [case.operation.definition.raw["operationId"], response.status_code, sent_token]
    with Path("calls.jsonl").open("a") as calls:
        print(json.dumps(call), file=calls)
