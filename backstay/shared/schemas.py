"""Operations' schemas, each compiled once."""

from functools import lru_cache

import msgspec

from backstay.shared.json_input import Schema
from backstay.shared.release import JsonSchema


def compiled(schema: JsonSchema) -> Schema:
    return _compile(msgspec.json.encode(schema))


@lru_cache(maxsize=1024)
def _compile(schema_json: bytes) -> Schema:
    return Schema(msgspec.json.decode(schema_json))
