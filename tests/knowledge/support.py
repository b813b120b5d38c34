"""A knowledge base as one actor, and small PDFs."""

from tests.support.api import answer
from tests.support.waiting import eventually


class Shelf:
    def __init__(self, api, base="shelf.manuals"):
        self.api = api
        self.path = f"/api/agent/knowledge-bases/{base}"

    def at(self, document):
        return f"{self.path}/documents/{document['documentId']}"

    def submit(self, name, **body):
        return self.api.post(f"{self.path}/documents", json={"name": name, **body})

    def add(self, name, **body):
        return answer(self.submit(name, **body), 202)

    def replace(self, document, **body):
        return answer(self.api.put(self.at(document), json=body), 202)

    def get(self, document):
        return answer(self.api.get(self.at(document)))

    def ended(self, document):
        eventually(lambda: self.get(document)["status"] in ("ready", "failed"), seconds=120)
        return self.get(document)

    def ready(self, document):
        document = self.ended(document)
        assert document["status"] == "ready", document
        return document

    def documents(self):
        return answer(self.api.get(f"{self.path}/documents"))["documents"]

    def search(self, query, **body):
        found = self.api.post(f"{self.path}/search", json={"query": query, **body})
        return answer(found)["results"]

    def texts(self, query):
        return [each["text"] for each in self.search(query)]


def pdf(*pages, bookmarks=(), encrypted=False):
    """Each page is a list of lines, or a `Sheet`. A bookmark is a title and a page's index."""
    first_mark = 6 + 2 * len(pages)
    kids = " ".join(f"{6 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R/Outlines 4 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>",
        "<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts"
        "[<</Type/Font/Subtype/CIDFontType0/BaseFont/STSong-Light"
        "/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>>>]>>",
        f"<</First {first_mark} 0 R>>" if bookmarks else "<<>>",
        f"<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>",
    ]
    for page in pages:
        listed = not hasattr(page, "content")
        stream, (width, height) = (
            (_set(page), (612, 792)) if listed else (page.content(), page.size)
        )
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {width} {height}]"
            f"/Contents {len(objects) + 2} 0 R"
            "/Resources<</Font<</C 3 0 R/L<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
            f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        ]
    for count, (title, page) in enumerate(bookmarks, 1):
        following = f"/Next {first_mark + count} 0 R" if count < len(bookmarks) else ""
        objects.append(f"<</Title({title})/Dest[{6 + 2 * page} 0 R/Fit]{following}>>")
    file, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = f"/Size {len(objects) + 1}/Root 1 0 R" + ("/Encrypt 5 0 R" if encrypted else "")
    return f"{file}{table}trailer\n<<{trailer}>>\nstartxref\n{len(file)}\n%%EOF\n".encode()


def _set(lines):
    shown = "".join(
        f"/L 9 Tf ({line})'" if line.isascii() else f"/C 9 Tf <{line.encode('utf-16-be').hex()}>'"
        for line in lines
    )
    return f"BT 14 TL 20 760 Td {shown} ET"
