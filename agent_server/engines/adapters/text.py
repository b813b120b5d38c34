"""Engines that take a prompt on their input, print the answer and exit."""

import codecs

from agent_server.engines.adapters.contract import Prompt
from agent_server.engines.adapters.process import ProcessAdapter


class TextAdapter(ProcessAdapter):
    _so_far = ""  # Each prompt of a turn starts a process, which knows nothing of the last.

    async def open(self) -> None:
        pass

    async def prompt(self, prompt: Prompt) -> None:
        process = await self._launch()
        self._so_far += prompt.text
        await self._write(self._so_far.encode())
        process.stdin.close()

        self._so_far += "\n\nYour answer:\n"
        decoder, held = codecs.getincrementaldecoder("utf-8")("replace"), ""
        while printed := await process.stdout.read(65536):
            text = held + decoder.decode(printed)
            said = text.rstrip()  # The last line break is the terminal's, and not the answer's.
            held = text[len(said) :]
            self._so_far += said
            if listener := self._listener():
                listener.note_life()
                listener.say(said)
        self._so_far += "\n\n"
        ending = await self._ending()
        if process.returncode != 0:
            raise ending
