"""Uvicorn's fast HTTP parser, with two things that its slow one has."""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEADER_BYTES = 64 * 1024


class Connection(HttpToolsProtocol):
    """Bounds the memory that headers take, and declines other upgrades than to a WebSocket.

    Java's HttpClient and `curl --http2` offer `Upgrade: h2c` on ordinary requests. The parser
    stops after such a request's headers, so it is parsed again without the offer, or its body
    would be lost.
    """

    _header_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as stop:
                if self.parser.get_method() == b"CONNECT":
                    return self.send_400_response("This server is not a proxy.")
                if self._get_upgrade() == b"websocket" and self.parser.get_method() == b"GET":
                    return self._become_a_websocket()
                data = self._head_without_upgrade() + data[stop.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
            except httptools.HttpParserError:
                return self.send_400_response("The request is not valid HTTP/1.1.")
        if self._header_bytes > _MAX_HEADER_BYTES:
            self.send_400_response(f"The headers are over {_MAX_HEADER_BYTES:,} bytes.")
        return None

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _become_a_websocket(self) -> None:
        if self.cycle and not self.cycle.response_complete:
            return self.send_400_response("A WebSocket cannot follow an unanswered request.")
        from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

        self.ws_protocol_class = WebSocketsSansIOProtocol
        self.scope["method"] = "GET"
        return self.handle_websocket_upgrade()

    def _head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])
