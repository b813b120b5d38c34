import base64
import struct
import zlib
from io import BytesIO

from PIL import Image


def picture(kind="PNG", colour="red", size=(40, 20), mode="RGB", **options):
    file = BytesIO()
    Image.new(mode, size, colour).save(file, kind, **options)
    return file.getvalue()


def png_claiming(width, height):
    """A header with no pixels behind it, which could only fail if it were decoded."""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return picture()[:12] + header + struct.pack(">I", zlib.crc32(header)) + picture()[33:]


def opened(data_url):
    prefix, _, data = data_url.partition(";base64,")
    image = Image.open(BytesIO(base64.b64decode(data, validate=True)))
    assert prefix == f"data:{image.get_format_mimetype()}"
    return image
