"""HTML, as the text that a reader of the page sees. Nothing that it refers to is fetched."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from backstay.shared.extraction.pages import Outline, Page, Section, tidy
from backstay.shared.extraction.text import decoded

_NOT_CONTENT = {"script", "style", "template", "noscript", "svg", "iframe", "nav", "rt", "rp"}
_LEVELS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "details", "div", "dl", "fieldset", "figure"),
    *("footer", "form", "header", "hr", "main", "ol", "p", "pre", "section", "table", "ul"),
}
# What goes before an element's content, and after it.
_AROUND = {
    **dict.fromkeys(_BLOCKS, ("\n\n", "\n\n")),
    **dict.fromkeys(("br", "tr", "dt", "dd", "caption", "figcaption", "summary"), ("\n", "")),
    **dict.fromkeys(("td", "th"), ("", " | ")),
    **dict.fromkeys(("button", "label", "option"), (" ", " ")),
    "li": ("\n- ", ""),
}
_SPACES = re.compile(r"\s+")


def read_html(content: bytes, encoding: str | None) -> Iterator[Page]:
    if encoding is None:  # The page may name its own, and is then turned into UTF-8.
        content = LexborHTMLParser(content, encoding=True).raw_html
    page = LexborHTMLParser(decoded(content, encoding))
    sections, outline, pieces = [], Outline(), list[str]()
    if (title := page.css_first("head > title")) and not page.css_first("h1"):
        outline.enter(1, title.text())
    for piece in _walk(page.body) if page.body else ():
        if isinstance(piece, str):
            pieces.append(piece)
        else:
            sections.append(Section(_joined(pieces), outline.headings))
            outline.enter(*piece)
            pieces = []
    yield Page([*sections, Section(_joined(pieces), outline.headings)])


def _walk(body: LexborNode) -> Iterator[str | tuple[int, str]]:
    """Text and headings, in order. Without recursion, as unclosed tags nest very deep."""
    waiting: list[LexborNode | str] = [body]
    while waiting:
        node = waiting.pop()
        if isinstance(node, str):
            yield node
        elif node.is_text_node:
            yield _SPACES.sub(" ", node.text_content or "")
        elif not node.is_element_node or node.tag in _NOT_CONTENT or "hidden" in node.attrs:
            continue
        elif level := _LEVELS.get(node.tag or ""):
            # A heading that was never closed holds the rest of the page.
            children = list(node.iter(include_text=True))
            end = next((at for at, each in enumerate(children) if each.tag in _BLOCKS), None)
            yield level, "".join(each.text() or " " for each in children[:end]).strip(" ¶")
            waiting += reversed(children[end:] if end is not None else [])
        else:
            before, after = _AROUND.get(node.tag or "", ("", ""))
            inside: list[LexborNode | str] = []
            inside += [node.text()] if node.tag == "pre" else node.iter(include_text=True)
            waiting += [after, *reversed(inside), before]


def _joined(pieces: list[str]) -> str:
    """Without the white space that only laid out the source."""
    kept: list[str] = []
    for piece in pieces:
        if piece.startswith(" ") and "\n" not in piece and (not kept or kept[-1][-1].isspace()):
            piece = piece.lstrip(" ")
        if piece:
            kept.append(piece)
    lines = (line.rstrip().removesuffix(" |") for line in tidy("".join(kept)).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
