"""A `.env` as people type and save it."""

import os
from unittest import mock

import pytest

from backstay.cli.common import load_dotenv

CLEAN = '# Le modèle\nSHOP_URL=http://shop/?a=b\nSHOP_NAME="Café Müller"\n'


@pytest.fixture
def loaded(tmp_path):
    def load(text):
        (tmp_path / ".env").write_bytes(text.encode())
        with mock.patch.dict(os.environ, clear=True):
            load_dotenv(tmp_path)
            return dict(os.environ)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \n\t\n").strip(),
        CLEAN.replace("L=", "L\xa0= ").replace("SHOP", "export SHOP"),
        CLEAN.replace('"', "").replace("b\n", "b  # The shop\n"),
    ],
    ids=["Notepad", "blank", "pasted", "unquoted"],
)
def test_it_reads_as_a_clean_one(loaded, text):
    assert loaded(text) == {"SHOP_URL": "http://shop/?a=b", "SHOP_NAME": "Café Müller"}


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ("DATABASE_URL:postgresql://me:hunter2@db", "Write NAME=value"),
        ("DATABASE_URL:postgresql://me:hunter2@db?sslmode=require", "Write NAME=value"),
        ("MODEL_API_KEY＝hunter2", "Write NAME=value"),
        ("\u200bMODEL_API_KEY=hunter2", "Write NAME=value"),
        ("hunter2", "Write NAME=value"),
        ("MODEL_API_KEY=“hunter2”", "The value is in curly quotes"),
    ],
    ids=["colon", "colon and query", "full width", "unseen", "wrapped", "curly"],
)
def test_a_line_that_would_not_set_what_it_seems_to_is_named(loaded, line, mend):
    with pytest.raises(SystemExit, match=f".env:4: {mend}") as refusal:
        loaded(f"{CLEAN}{line}\n")

    assert "hunter2" not in str(refusal.value)
