"""Where every chain stood at one moment, as one word: `0:17:<link>,1:4:<link>`."""

import re

from backstay.errors import BackstayError, Code
from session_store.audit.records import Head

Heads = dict[int, Head]

CHECKPOINT = "audit.checkpoint"

# Every chain that has a record, whatever its number, by one index lookup each.
EACH_CHAIN = """
WITH RECURSIVE chains AS (
    SELECT min(chain) AS chain FROM session_store.audit
    UNION ALL
    SELECT (SELECT min(chain) FROM session_store.audit WHERE chain > chains.chain)
    FROM chains WHERE chain IS NOT NULL
)
"""

# Wide enough for a forged record too, since a check has to page past it.
_HEAD = re.compile(r"(-?[0-9]{1,5}):(-?[0-9]{1,19}):((?:[0-9a-f]{2}){0,16})")


def format_heads(heads: Heads) -> str:
    return ",".join(
        f"{c}:{head.position}:{head.link[:16].hex()}" for c, head in sorted(heads.items())
    )


def parse_heads(text: str) -> Heads:
    heads = {}
    for part in text.split(",") if text else ():
        found = _HEAD.fullmatch(part)
        if not (found and -(2**15) <= int(found[1]) < 2**15 and -(2**63) <= int(found[2]) < 2**63):
            raise BackstayError(Code.INVALID_INPUT, "That is not a head that a check gave.")
        heads[int(found[1])] = Head(int(found[2]), bytes.fromhex(found[3]))
    return heads
