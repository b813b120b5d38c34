"""Halves of a character, which JSON can spell and UTF-8 cannot hold."""


def well_formed(text: str, errors: str = "replace") -> str:
    """`text` with its surrogate pairs joined. By default a lone surrogate becomes U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", errors)
