"""Varied text and records of a given size in UTF-8, the same on every machine."""

import json
import random
from functools import cache

_LANGUAGES = [
    "the order left our warehouse late because its invoice named another address so we asked",
    "die Lieferung wurde gestern geprüft und für größere Rückfragen an München übergeben",
    "заказ отправлен со склада вчера но счёт ещё не оплачен покупателем полностью",
    "订单 已经 从仓库 发出， 发票 地址 需要 客户 再次 确认 退款 申请 正在 审核",
    "ご注文の 商品は 昨日 倉庫から 発送され 請求書の 住所を 確認して います",
    "تم شحن الطلب من المستودع أمس ولم تدفع الفاتورة بعد",
    "ऑर्डर कल गोदाम से भेजा गया और चालान का भुगतान बाकी है",
]


def _sentence(chance):
    words = chance.choices(chance.choice(_LANGUAGES).split(), k=chance.randint(4, 14))
    number = chance.randrange(100_000)
    extras = [
        f"A-{number}",
        f"{number / 100:.2f} €",
        f"2025-{number % 12 + 1:02}-{number % 28 + 1:02}",
        f"https://shop.example/orders/{number}?page=2",
        json.dumps({"sku": f"K{number}", "count": number % 9}),
        "📦",
    ]
    words.insert(chance.randrange(len(words)), chance.choice(extras))
    return " ".join(words) + chance.choice([". ", ". ", "? ", ".\n"])


def _record(chance):
    return {
        "id": f"A-{chance.randrange(10**6)}",
        "total": chance.randrange(10**6) / 100,
        "paid": chance.random() < 0.8,
        "lines": [{"sku": f"K{chance.randrange(10**5)}", "count": chance.randint(1, 9)}],
        "note": _sentence(chance),
    }


def _filling(size, make, written):
    chance, made = random.Random(size), []
    while size > 0:
        made.append(make(chance))
        size -= len(written(made[-1]).encode())
    return made


@cache
def prose(size):
    return "".join(_filling(size, _sentence, str))


@cache
def records(size):
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    return _filling(size, _record, encoder.encode)
