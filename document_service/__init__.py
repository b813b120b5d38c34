"""The document service: OCR and parsing."""

import backstay.shared.forking  # noqa: F401
