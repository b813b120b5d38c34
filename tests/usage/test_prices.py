from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.shared.money import UNITS, read_money, write_money
from backstay.shared.release import Price
from tests.project.conftest import Folder


def priced(path, price):
    return Folder(path).deployment("endpoint: http://127.0.0.1:8000/v1", "model: m", price)


@given(st.decimals(0, 10**15 - 1, places=6))
def test_money_is_read_and_written_exactly(amount):
    units = read_money(f"{abs(amount):f}")

    assert units == amount * UNITS
    assert Decimal(write_money(units)) == amount


def test_a_price_is_exact_and_cached_input_defaults_to_input(tmp_path):
    project = priced(tmp_path, "price: {input: 999999.999999, output: '${PRICE}'}")

    price = project.release({"PRICE": "0.07"}).deployments["main"].price

    assert price == Price(input=999_999_999_999, cached=999_999_999_999, output=70_000)


@pytest.mark.parametrize("wrong", ["-1", "0.0000001", "1000001", "true", "cheap", "[1]"])
def test_what_is_no_price_is_refused(tmp_path, wrong):
    assert "is not a price" in priced(tmp_path, f"price: {{input: 1, output: {wrong}}}").problem()


def test_half_a_price_is_refused(tmp_path):
    assert "has no `output`" in priced(tmp_path, "price: {input: 1}").problem()
