"""Small pages, drawn as a scanner would see them or set as a PDF's text."""

import random
from difflib import SequenceMatcher
from importlib.metadata import distribution
from io import BytesIO

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

FONT = distribution("cvttf-notosanscjk-regular").locate_file(
    "cvttf_NotoSansCJK_Regular/NotoSansCJKtc-Regular.otf"
)
ENGLISH = [
    "Refunds are paid within 14 days of the return.",
    "Keep the receipt, and quote order 58-2207.",
    "Damaged goods are collected free of charge.",
]
CHINESE = [
    "退款将在收到退货后十四天内支付。",
    "请保留收据，并注明订单编号5822。",
    "损坏的商品由本公司免费上门收取。",
]
LEFT = [
    "The harbour opens at six in the",
    "morning, when the pilots come",
    "aboard and the cranes begin to",
    "lift the first of the containers.",
]
RIGHT = [
    "By evening the quay is empty",
    "again, and the last ferry leaves",
    "for the islands with the mail",
    "and a handful of passengers.",
]
TABLE = [
    ["Item", "Qty", "Price"],
    ["Steel bolts", "1", "4.50"],
    ["螺丝刀", "12", "18.00"],
    ["Washers", "", "0.75"],
]


class Sheet:
    """Places are in points, from the top left. A scan has two pixels to a point."""

    def __init__(self, width=300, height=90):
        self.size, self.texts, self.rules = (width, height), [], []

    def write(self, lines, x=15, y=15, size=11):
        self.texts += [(line, x, y + size * (1 + 1.5 * n), size) for n, line in enumerate(lines)]
        return self

    def table(self, rows, xs=(15, 110, 170, 240), y=15, *, ruled=True):
        ys = [y + 22 * n for n in range(len(rows) + 1)]
        for row, top in zip(rows, ys, strict=False):
            for cell, x in zip(row, xs, strict=False):
                self.write([cell] if cell else [], x + 5, top + 4)
        if ruled:
            self.rules += [(xs[0], top, xs[-1], top) for top in ys]
            self.rules += [(x, y, x, ys[-1]) for x in xs]
        return self

    def scan(self, turned=0, scale=2):
        """Blurred and grainy, and turned clockwise by some degrees."""
        image = Image.new("L", [round(scale * side) for side in self.size], 245)
        draw = ImageDraw.Draw(image)
        for text, x, y, size in self.texts:
            font = ImageFont.truetype(FONT, scale * size)
            draw.text((scale * x, scale * y), text, 20, font, anchor="ls")
        for rule in self.rules:
            draw.line([scale * each for each in rule], 20, 2)
        image = image.rotate(-turned, Image.Resampling.BICUBIC, expand=True, fillcolor=245)
        noise = random.Random(1).randbytes(image.width * image.height)
        grain = Image.frombytes("L", image.size, noise).point(lambda value: value // 16)
        return ImageChops.subtract(image.filter(ImageFilter.GaussianBlur(0.5)), grain)

    def content(self):
        """Row by row, so that the order of drawing tells nothing of columns."""
        height, marks = self.size[1], []
        for text, x, y, size in sorted(self.texts, key=lambda each: (each[2], each[1])):
            font, codec = ("L", "ascii") if text.isascii() else ("C", "utf-16-be")
            marks.append(
                f"BT/{font} {size} Tf {x} {height - y} Td<{text.encode(codec).hex()}>Tj ET"
            )
        marks += [f"{a} {height - b} m {c} {height - d} l S" for a, b, c, d in self.rules]
        return "\n".join(marks)


def saved(kind, *images, **options):
    file = BytesIO()
    more = {"save_all": True, "append_images": images[1:]} if images[1:] else {}
    images[0].save(file, kind, **more, **options, **({"resolution": 144} if kind == "PDF" else {}))
    return file.getvalue()


def accuracy(read, lines):
    """The share of characters that are right, counting what was added as wrong too."""
    read, wanted = " ".join(read.split()), " ".join(lines)
    edits = SequenceMatcher(None, wanted, read, autojunk=False).get_opcodes()
    wrong = sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal")
    return 1 - wrong / len(wanted)


def columns():
    sheet = Sheet(400, 170).write(["A Day at the Harbour"], 105, 8, 20)
    return sheet.write(LEFT, 15, 50).write(RIGHT, 215, 50).write(["Page 7"], 15, 148)
