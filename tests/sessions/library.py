"""A module of the project that `test_own_mesh.py` serves."""

from backstay import Module, Source, Sourced, ToolError

library = Module("library")


@library.query
def search(ids: list[str]) -> Sourced:
    """Search the shelves."""
    books = [Source(each, f"Book {each}", kind="book") for each in ids]
    return Sourced("Found.", [Source("index", "The index"), *books])


def check(given):
    if "forbidden" in given["message"]:
        raise ToolError("That may not be asked.")


library.operation("chat", route="agent.fast", tools=[search])
library.operation("checked", route="agent.fast", prepare=check)
library.operation("worded", route="agent.fast", prompt="{{ input.message | upper }}")
