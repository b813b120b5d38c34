"""The document service: OCR and parsing."""
