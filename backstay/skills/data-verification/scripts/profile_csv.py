"""Counts a CSV file's rows, blanks and duplicates, and adds up its numeric columns exactly."""

import argparse
import csv
import json
import re
import sys
from decimal import MAX_PREC, Decimal, getcontext
from pathlib import Path

NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
EXAMPLES = 10


def describe(name: str, cells: list[str]) -> dict[str, object]:
    filled = [cell for cell in cells if cell]
    told: dict[str, object] = {"name": name, "blank": len(cells) - len(filled)}
    told["distinct"] = len(set(filled))
    if numbers := [Decimal(cell) for cell in filled if NUMBER.fullmatch(cell)]:
        told |= {"numbers": len(numbers), "sum": sum(numbers)}
        told |= {"least": min(numbers), "most": max(numbers)}
        told["notNumbers"] = [cell for cell in filled if not NUMBER.fullmatch(cell)][:EXAMPLES]
    else:
        told["examples"] = list(dict.fromkeys(filled))[:3]
    return told


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--delimiter", default=",")
    parser.add_argument("--encoding", default="utf-8-sig")
    given = parser.parse_args()
    getcontext().prec = MAX_PREC
    with given.file.open(newline="", encoding=given.encoding) as file:
        reader = csv.reader(file, delimiter=given.delimiter)
        lines = [(reader.line_num, tuple(map(str.strip, row))) for row in reader if any(row)]
    if not lines:
        sys.exit("The file is empty.")
    (_, header), *rows = lines
    whole = [row for _, row in rows if len(row) == len(header)]
    ragged = [line for line, row in rows if len(row) != len(header)]
    report = {
        "rows": len(rows),
        "duplicateRows": len(whole) - len(set(whole)),
        "rowsLeftOutForTheirNumberOfCells": {"count": len(ragged), "lines": ragged[:EXAMPLES]},
        "columns": [describe(name, [row[at] for row in whole]) for at, name in enumerate(header)],
    }
    print(json.dumps(report, default=str, ensure_ascii=False))


if __name__ == "__main__":
    main()
