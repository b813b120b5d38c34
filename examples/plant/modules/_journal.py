"""Every write, put on disk before it is sent, so that it can be rolled back after any restart."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

FILE = os.environ.get("PLANT_JOURNAL", Path(__file__).parents[1] / "journal.db")

_SCHEMA = """
CREATE TABLE IF NOT EXISTS writes (
    id INTEGER PRIMARY KEY, at TEXT DEFAULT CURRENT_TIMESTAMP, actor TEXT, run TEXT,
    device TEXT, old REAL, new REAL,
    read_back REAL, -- Null when the outcome is unknown.
    undoes INTEGER
)"""


def _sql(statement: str, *values: object) -> list[dict[str, Any]]:
    with closing(sqlite3.connect(FILE)) as database, database:
        database.row_factory = sqlite3.Row
        database.execute(_SCHEMA)
        return [dict(row) for row in database.execute(statement, values)]


def begin(actor: str, run: str, device: str, old: float, new: float, undoes: int | None) -> int:
    [row] = _sql(
        "INSERT INTO writes (actor, run, device, old, new, undoes) VALUES (?, ?, ?, ?, ?, ?)"
        " RETURNING id",
        *(actor, run, device, old, new, undoes),
    )
    return int(row["id"])


def finish(entry: int, read_back: float) -> None:
    _sql("UPDATE writes SET read_back = ? WHERE id = ?", read_back, entry)


def latest() -> list[dict[str, Any]]:
    return _sql("SELECT * FROM writes ORDER BY id DESC LIMIT 10")


def find(device: str, *, before: float, after: float) -> int | None:
    """The last write that moved the setpoint so, unless it is a rollback or was rolled back."""
    rows = _sql(
        """SELECT id FROM writes
        WHERE device = ? AND old = ? AND coalesce(read_back, new) = ? AND undoes IS NULL
          AND id NOT IN (SELECT undoes FROM writes WHERE undoes IS NOT NULL AND read_back = new)
        ORDER BY id DESC LIMIT 1""",
        *(device, before, after),
    )
    return rows[0]["id"] if rows else None
