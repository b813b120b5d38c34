"""The text of a file, a page at a time. Services call `isolation.read_pages`."""
