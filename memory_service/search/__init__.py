"""One index under every kind of owner. `index.py` says how an owner uses it."""

from memory_service.search.entries import Entry, Hit
from memory_service.search.index import Index, open_index

__all__ = ["Entry", "Hit", "Index", "open_index"]
