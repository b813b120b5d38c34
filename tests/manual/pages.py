"""The manual's fenced blocks, and how a test takes them."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@dataclass(frozen=True)
class Block:
    page: str
    language: str
    text: str

    def __str__(self):
        return f"{self.page}: {self.text.splitlines()[0]}"

    def where(self, replacements):
        """With a reader's own values in place of the page's."""
        text = self.text
        for old, new in replacements.items():
            assert old in text, f"{self} has no {old}"
            text = text.replace(old, str(new))
        return replace(self, text=text)

    @property
    def data(self):
        return json.loads(self.text) if self.language == "json" else yaml.safe_load(self.text)

    @property
    def commands(self):
        """One to a line. In a transcript, the lines without a prompt are output."""
        lines = self.text.replace("\\\n", "").splitlines()
        if self.language == "sh":
            return lines
        return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]


BLOCKS = [
    Block(page.name, *found)
    for page in PAGES
    for found in re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```", page.read_text())
]


def block(page, words):
    """The page's one block that has these words."""
    found = [each for each in BLOCKS if each.page == page and words in each.text]
    assert len(found) == 1, f"{len(found)} blocks of {page} have {words!r}."
    return found[0]


def examples(page, **words):
    """Gives a test each block as the argument of that name."""
    blocks = [block(page, each) for each in words.values()]
    return pytest.mark.parametrize(tuple(words), [blocks], ids=[page])


def shape(value):
    """What an answer shares with the example of it: its fields, and the kinds of their values."""
    if isinstance(value, dict):
        return {name: shape(each) for name, each in value.items()}
    if isinstance(value, list):
        return [*map(shape, value)]
    return type(value)
