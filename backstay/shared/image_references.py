"""The `images` of an input. They are artifacts, so nothing that a caller names is ever fetched."""

from typing import Any

from backstay.errors import BackstayError, Code
from backstay.shared.ids import checked_id
from backstay.shared.release import Operation


def split_images(operation: Operation, value: Any) -> tuple[Any, list[str]]:
    """The input without its images, and their ids."""
    if not (operation.max_images and isinstance(value, dict) and "images" in value):
        return value, []
    rest = dict(value)
    references = rest.pop("images")
    if not isinstance(references, list) or not all(map(_is_reference, references)):
        raise BackstayError(
            Code.INVALID_INPUT,
            '`images` must be a list of {"artifactId": ...}. A URL, a path or inline data is not '
            "taken: upload each image to /api/artifacts first.",
        )
    if len(references) > operation.max_images:
        message = f"{operation.key} takes at most {operation.max_images} images."
        raise BackstayError(Code.INVALID_INPUT, message)
    return rest, [checked_id(each["artifactId"], "artifact") for each in references]


def _is_reference(value: Any) -> bool:
    match value:
        case {"artifactId": str(text), **others}:
            return not others and not {"/", ":"} & set(text)
    return False
