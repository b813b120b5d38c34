import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from agent_server.vision.pixels import data_url
from backstay.errors import BackstayError
from backstay.shared.limits import MAX_IMAGE_PIXELS
from tests.artifacts.pictures import opened, picture, png_claiming

KINDS = ["JPEG", "PNG", "WEBP"]


@pytest.mark.parametrize("kind", KINDS)
def test_only_upright_pixels_leave(kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "MARKER"
    content = picture(kind, exif=exif, comment="MARKER", xmp=b"MARKER", icc_profile=b"MARKER")
    assert b"MARKER" in content

    url = data_url(content + b"MARKER", "id")

    assert b"MARKER" not in base64.b64decode(url.partition(",")[2])
    image = opened(url)
    assert (image.size, dict(image.getexif())) == ((20, 40), {})
    assert all(name.startswith("jfif") for name in image.info)


@pytest.mark.parametrize(
    ("kind", "mode", "colour", "shown"),
    [
        ("PNG", "RGBA", (0, 0, 255, 0), (255, 255, 255)),
        ("PNG", "LA", (7, 255), (7, 7, 7)),
        ("PNG", "P", (255, 0, 0), (255, 0, 0)),
        ("PNG", "1", 0, (0, 0, 0)),
        ("PNG", "I;16", 100 * 257, (100, 100, 100)),
        ("JPEG", "CMYK", (0, 0, 0, 255), (0, 0, 0)),
    ],
)
def test_any_mode_keeps_its_look(kind, mode, colour, shown):
    assert opened(data_url(picture(kind, colour, mode=mode), "id")).getpixel((0, 0)) == shown


@pytest.mark.parametrize(("size", "shown"), [((4096, 100), (2048, 50)), ((1, 5000), (1, 2048))])
def test_a_large_image_is_scaled_down(size, shown):
    assert opened(data_url(picture("JPEG", size=size), "id")).size == shown


@pytest.mark.parametrize(
    ("size", "code"),
    [
        ((5000, 5000), "INVALID_INPUT"),
        ((5000, 5001), "PAYLOAD_TOO_LARGE"),
        ((100_000, 100_000), "PAYLOAD_TOO_LARGE"),
    ],
)
@pytest.mark.parametrize("pillows_limit", [MAX_IMAGE_PIXELS, None])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_pixels_are_counted_before_decoding(size, code, pillows_limit, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillows_limit)

    with pytest.raises(BackstayError, match=code):
        data_url(png_claiming(*size), "id")


@given(st.sampled_from(KINDS), st.integers(0, 700), st.binary(max_size=4))
@pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")
def test_a_damaged_image_is_shown_or_refused(kind, place, damage):
    content = picture(kind)
    place %= len(content)
    try:
        outcome = opened(data_url(content[:place] + damage + content[place + 4 :], "id")).mode
    except BackstayError as refusal:
        outcome = refusal.code

    assert outcome in ("RGB", "INVALID_INPUT", "PAYLOAD_TOO_LARGE")
