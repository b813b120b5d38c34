"""A user's message, already encoded, with its images or with a note in their place."""

from collections.abc import Sequence

from msgspec.json import decode, encode

from backstay.shared.models.requests import user_message


def with_images(message: bytes, data_urls: Sequence[str]) -> bytes:
    parts = [{"type": "text", "text": decode(message)["content"]}]
    images = [{"type": "image_url", "image_url": {"url": url}} for url in data_urls]
    return encode({"role": "user", "content": [*parts, *images]})


def without_images(message: bytes, count: int) -> bytes:
    return user_message(noting_images(decode(message)["content"], count))


def noting_images(text: str, count: int) -> str:
    return f"{text}\n\n(Images that came with this message, and are no longer shown: {count}.)"
