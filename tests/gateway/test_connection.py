"""HTTP below the routes, written byte by byte."""

import json
import socket
from contextlib import suppress
from http.client import HTTPResponse

import pytest

H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.fixture
def connection(member):
    with socket.create_connection((member.base_url.host, member.base_url.port), 20) as connection:
        yield connection


def read_response(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read().decode()


def head(api, request, more=""):
    authorization = f"Authorization: Bearer {api.token}\r\n"
    return f"{request} HTTP/1.1\r\nHost: backstay\r\n{authorization}{more}\r\n".encode()


@pytest.mark.parametrize("chunked", [False, True])
def test_an_offer_to_upgrade_is_declined_and_the_body_kept(member, connection, chunked):
    body = b'{"kind": "user-preference", "text": "Tea."}'
    framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(body)}"
    if chunked:
        body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)

    connection.sendall(head(member, "POST /api/agent/memories", f"{H2C}{framing}\r\n") + body)
    assert read_response(connection)[0] == 201

    connection.sendall(head(member, "GET /api/agent/memories?limit=1", H2C))
    (memory,) = json.loads(read_response(connection)[1])["memories"]
    assert memory["text"] == "Tea."


def test_a_body_may_come_after_the_offer_has_been_read(member, connection):
    waiting = f"{H2C}Expect: 100-continue\r\nContent-Length: 8\r\n"
    connection.sendall(head(member, "POST /api/agent/sessions", waiting))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"

    connection.sendall(b'{"a": 1}')

    assert "unknown field `a`" in read_response(connection)[1]


def test_a_declared_oversize_is_refused_before_the_body_is_sent(member, connection):
    connection.sendall(head(member, "POST /api/agent/sessions", f"Content-Length: {2**40}\r\n"))

    assert read_response(connection)[0] == 413


def test_headers_that_never_end_are_cut_off(connection):
    with suppress(ConnectionError):
        connection.sendall(b"GET /health/live HTTP/1.1\r\nCookie: ".ljust(64 * 1024 + 1, b"a"))

    assert read_response(connection) == (400, "The headers are over 65,536 bytes.")


def test_the_bound_on_headers_is_for_each_request(member, connection):
    for _ in range(4):
        connection.sendall(head(member, "GET /health/live", f"Cookie: {'a' * 30_000}\r\n"))
        assert read_response(connection)[0] == 200


@pytest.mark.parametrize("request_line", [b"hello there", b"CONNECT backstay:80 HTTP/1.1"])
def test_what_is_no_request_for_the_gateway_is_refused(connection, request_line):
    connection.sendall(request_line + b"\r\n\r\n")

    assert read_response(connection)[0] == 400
