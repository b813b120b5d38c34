import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay import BackstayError
from backstay.evaluation import Case, read_cases

CASES = [Case("a", "Où, et\nquand ?", "Paris"), Case("b", "Two", None, {"citations": ["x"]})]
CSV = 'id,input,expected,citations_json\na,"Où, et\nquand ?",Paris,\nb,Two,,"[""x""]"\n'


def read(directory, name, content, **options):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(directory / name, **options)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("citations_json", "Citations JSON"),
        "Our cases,,,\n\n" + CSV + ",,,\n\n",
        CSV + CSV.partition("\n")[0],
        'sep=;\nID; Input ;Expected;citations_json;\na;"Où, et\nquand ?";Paris\nb;Two;;["x"];\n',
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    assert read(tmp_path, "cases.CSV", text) == CASES


def test_another_encoding_is_named_and_never_guessed(tmp_path):
    with pytest.raises(BackstayError, match="is not utf-8 text"):
        read(tmp_path, "cases.csv", CSV.encode("cp1252"))

    assert read(tmp_path, "cases.csv", CSV.encode("utf-16"), encoding="utf-16") == CASES


@given(st.lists(st.text().map(str.strip).filter(lambda t: t and "\r" not in t), min_size=1))
def test_both_formats_give_back_what_was_written(tmp_path_factory, texts):
    directory, written = tmp_path_factory.getbasetemp(), io.StringIO()
    csv.writer(written).writerows([("input", "expected"), *((text, "x") for text in texts)])
    lines = [json.dumps({"input": text, "expected": "x"}, ensure_ascii=False) for text in texts]
    cases = [Case(str(number), text, "x") for number, text in enumerate(texts, 1)]

    assert read(directory, "cases.csv", written.getvalue()) == cases
    assert read(directory, "cases.jsonl", "\n".join(lines)) == cases


@pytest.mark.parametrize(
    ("name", "text", "problems"),
    [
        (
            "a.jsonl",
            '{"input": "a"}\n\n{"input": NaN}\n[1]\n{"question": "a"}\n{"input": "a", "id": []}',
            [":3: The line cannot", ":4: Write one", ":5: The row has no", ":6: An `id`"],
        ),
        (
            "a.csv",
            'input,x_json\n"a\nb",1\nc,{\nd,1,2\n,1\n"open,1\ne,1\n',
            [":4: `x_json`", ":5: The row has more", ":6: The row has no", ":7: A quoted cell"],
        ),
        ("a.jsonl", '[\n {"input": "a"},\n {"input": "b"}\n]', [":1: The file is one JSON list"]),
        ("a.csv", "question,answer\na,b", [":1: No row is a header"]),
        ("a.csv", "input,input_json\na,1", [":1: The column `input` is there twice"]),
        ("a.csv", "input\n", [" has no cases"]),
        ("a.xlsx", "", [": A data set's name ends"]),
    ],
)
def test_each_bad_row_is_named_by_its_line(tmp_path, name, text, problems):
    with pytest.raises(BackstayError) as refusal:
        read(tmp_path, name, text)

    for line, problem in zip(refusal.value.message.splitlines(), problems, strict=True):
        assert line.startswith(f"{tmp_path / name}{problem}")
