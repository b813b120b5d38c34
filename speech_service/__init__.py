"""The speech runtime: transcription, synthesis, dictation and live conversation."""

import backstay.shared.forking  # noqa: F401
