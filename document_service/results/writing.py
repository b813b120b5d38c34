"""Makes a run's results from the pages that it has read. This runs in a worker process."""

from functools import partial
from pathlib import Path

from backstay.shared.limits import MAX_INLINE_TEXT_CHARACTERS
from document_service.orders import Order, Summary
from document_service.results import texts
from document_service.spool import Spool

_WRITERS: dict[str, texts.Writer] = {
    "text": texts.write_text,
    "markdown": texts.write_markdown,
    "boxes": texts.write_boxes,
    "tables": texts.write_tables,
    "csv": texts.write_csv,
}


def write(order: Order, spool: Spool, result: str, path: Path) -> None:
    writer = _WRITERS.get(result)
    if result == "previews":
        from document_service.results.previews import write_previews

        writer = partial(write_previews, order)
    if writer:
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(writer(spool.pages()))
        return
    from document_service.results.searchable import write_searchable

    with path.open("wb") as out:
        write_searchable(Path(order.path), order.kind, spool.pages(), out)


def summarise(spool: Spool, as_markdown: bool) -> Summary:
    """Its text has whole pages, unless the first alone is too long."""
    shown: list[str] = []
    room, next_page, tables, recognised = MAX_INLINE_TEXT_CHARACTERS, None, 0, 0
    for page in spool.pages():
        tables += sum(block.kind == "table" for block in page.blocks)
        recognised += page.reader != "text-layer"
        if next_page is None:
            text = texts.markdown_of(page) if as_markdown else texts.text_of(page)
            if shown and len(text) > room:
                next_page = page.number
            else:
                shown.append(text[:room])
                room -= len(text) + 2
    return Summary(("\n\n" if as_markdown else "\n\f").join(shown), next_page, tables, recognised)
