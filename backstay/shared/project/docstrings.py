"""Splits a docstring into a tool's description and those of its arguments."""

import re
from collections import Counter
from collections.abc import Collection

from docstring_parser import DocstringParam, DocstringRaises, parse

# The words of headings and field markers, in the styles that the parser knows.
_MARKUP = {"args", "arguments", "example", "optional", "parameters", "params", "rtype", "type"}


def read_docstring(text: str, parameters: Collection[str]) -> tuple[str, dict[str, str]]:
    """The description, and what is said of each parameter."""
    docstring = parse(text)
    paragraphs = [(docstring.description or "").strip()]
    notes: dict[str, str] = {}
    omitted = []
    markup = {*_MARKUP}
    for section in docstring.meta:
        said = section.description or ""
        markup.update(_words(*section.args, getattr(section, "type_name", None) or ""))
        if isinstance(section, DocstringParam):
            if section.arg_name in parameters:
                notes[section.arg_name] = " ".join(said.split())
        elif isinstance(section, DocstringRaises):
            omitted.append(said)
        elif said:
            paragraphs.append(f"{section.args[0].capitalize()}: {said}")
    description = "\n\n".join(filter(None, paragraphs))

    # The parser drops what it does not expect, such as a warning after the arguments. That may
    # be an instruction, so the model then reads the docstring as it was written.
    dropped = _words(text) - _words(description, *notes.values(), *omitted)
    return (description if dropped.keys() <= markup else text), notes


def _words(*texts: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", " ".join(texts).lower()))
