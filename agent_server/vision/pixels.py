"""Draws an image anew, so that only its pixels leave. It is imported on first use."""

import base64
import warnings
from io import BytesIO

from PIL import Image, ImageOps

from backstay.errors import BackstayError, Code
from backstay.shared.limits import MAX_IMAGE_PIXELS, MIB

# Providers scale down to about this themselves.
_LONGEST_SIDE = 2048
_LARGEST_PNG_BYTES = 2 * MIB

# Pillow heeds it even while opening a WebP. Any module may change it, so it is not the only check.
Image.MAX_IMAGE_PIXELS = MAX_IMAGE_PIXELS
warnings.filterwarnings("ignore", module=r"PIL\.")  # Such as of broken EXIF, which they may quote.


def data_url(content: bytes, artifact_id: str) -> str:
    """A PNG or a JPEG, which every vision server reads."""
    try:
        with Image.open(BytesIO(content), formats=["JPEG", "PNG", "WEBP"]) as source:
            if source.width * source.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            lossless, picture = source.format in ("PNG", "WEBP"), _redrawn(source)
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        message = f"The image {artifact_id} has over {MAX_IMAGE_PIXELS:,} pixels."
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, message) from None
    except Exception:  # Damaged files raise errors of many types.
        message = f"The artifact {artifact_id} is not a whole PNG, JPEG or WebP image."
        raise BackstayError(Code.INVALID_INPUT, message) from None
    if lossless and len(encoded := _encoded(picture, "PNG")) <= _LARGEST_PNG_BYTES:
        return f"data:image/png;base64,{base64.b64encode(encoded).decode()}"
    return f"data:image/jpeg;base64,{base64.b64encode(_encoded(picture, 'JPEG')).decode()}"


def _redrawn(source: Image.Image) -> Image.Image:
    """The first frame, upright and on white, on a new canvas that knows nothing of the file."""
    source.draft("RGB", (_LONGEST_SIDE, _LONGEST_SIDE))
    ImageOps.exif_transpose(source, in_place=True)
    if source.mode == "I;16":  # `convert` would clip it to white.
        source = source.point(lambda value: value / 257)
    pixels = source.convert("RGBA" if source.has_transparency_data else "RGB")
    pixels.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    canvas = Image.new("RGB", pixels.size, "white")
    canvas.paste(pixels, mask=pixels if pixels.mode == "RGBA" else None)
    return canvas


def _encoded(picture: Image.Image, kind: str) -> bytes:
    file = BytesIO()
    picture.save(file, kind, quality=90, compress_level=3)
    return file.getvalue()
