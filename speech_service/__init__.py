"""The speech runtime: transcription, synthesis, dictation and live conversation."""
