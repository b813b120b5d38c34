"""Reads the `speech` section of `backstay.yaml`, and declares the speech service's operations."""

from backstay.shared.project.runtime_sections import Section
from backstay.shared.release import Operation
from backstay.shared.runtimes.speech_settings import SpeechSettings


def read_speech(section: Section) -> tuple[SpeechSettings, list[Operation]]:
    return SpeechSettings(**section.read({})), []
