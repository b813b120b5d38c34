"""Dictation: speech, polished into a text that its user edits meanwhile."""
