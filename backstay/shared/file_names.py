"""Names of files that come from someone who is not trusted."""

_LONGEST = 200
PATH_RULE = f"a relative path of up to {_LONGEST} printable characters, with no `..`, `\\` or `:`"


def is_plain_path(path: str) -> bool:
    """It stays within its folder on any system, and is the only spelling of its file."""
    return (
        len(path) <= _LONGEST
        and path.isprintable()
        and not {"\\", ":"} & set(path)
        and not {"", ".", ".."} & set(path.split("/"))
    )
