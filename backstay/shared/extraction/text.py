"""Plain text and Markdown. Both keep their own words and marks, which a model reads well."""

import re
from collections.abc import Iterator

import webencodings

from backstay.shared.extraction.pages import Outline, Page, Section, tidy, unreadable

_MEND = "Save it as UTF-8, or give its `encoding`, such as gb18030, shift_jis or windows-1252."
# Its closing line would make a heading of it.
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?:[^\n]*\S[^\n]*\n)(?:[^\n]*\n){0,200}?---[ \t]*\n")


def decoded(content: bytes, encoding: str | None) -> str:
    """A byte-order mark wins. Nothing is guessed, since a wrong guess would go unnoticed."""
    try:
        text, _ = webencodings.decode(content, encoding or "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise unreadable(f"Line {line:,} is not valid {error.encoding}. {_MEND}") from None
    if "\0" in text or "\x1b$" in text:  # UTF-16 and ISO-2022 can be valid UTF-8.
        raise unreadable(f"The file is binary, or in an encoding that it does not name. {_MEND}")
    return tidy(text)


def read_text(content: bytes, encoding: str | None) -> Iterator[Page]:
    yield Page([Section(decoded(content, encoding), line=1)])


def read_markdown(content: bytes, encoding: str | None) -> Iterator[Page]:
    from markdown_it import MarkdownIt

    text = decoded(content, encoding)
    lines, sections, outline, start = text.split("\n"), [], Outline(), 0
    skipped = front[0].count("\n") if (front := _FRONT_MATTER.match(text)) else 0
    blocks, inline = MarkdownIt().enable("table").disable("inline"), MarkdownIt()
    tokens = blocks.parse("\n".join(lines[skipped:]))
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            body = "\n".join(lines[start : skipped + token.map[0]])
            sections.append(Section(body, outline.headings, start + 1))
            words = inline.parseInline(tokens[index + 1].content[:1000])[0].children or ()
            title = "".join(each.content for each in words if each.type != "html_inline")
            outline.enter(int(token.tag[1]), title)
            start = skipped + token.map[1]
    sections.append(Section("\n".join(lines[start:]), outline.headings, start + 1))
    yield Page(sections)
