"""How a long tool loop keeps within the window: its oldest rounds are cut short."""

from agent_server.context.abridging import shed_message


class Shedding:
    __slots__ = ("_forms", "round_places")

    def __init__(self) -> None:
        self.round_places: list[int] = []  # Where each tool round begins, among a turn's messages.
        self._forms: dict[bytes, bytes] = {}

    def shed(self, message: bytes) -> bytes:
        if message not in self._forms:
            self._forms[message] = shed_message(message)
        return self._forms[message]

    def place_to_fit(self, messages: list[bytes], place: int, room: int) -> int:
        """Messages before the place are shed. It moves on by whole rounds, never past the newest.

        When it has to move, it frees a quarter of the room, so that it then stays for a while.
        """
        size = sum(map(len, messages)) - self._savings(messages[:place])
        for following in self.round_places if size > room else ():
            if size > room * 3 // 4 and (saved := self._savings(messages[place:following])):
                place, size = following, size - saved
        return place

    def _savings(self, messages: list[bytes]) -> int:
        return sum(len(each) - len(self.shed(each)) for each in messages)
