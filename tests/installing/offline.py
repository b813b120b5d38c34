"""A day's use of a mesh. `test_offline` runs this in a network namespace of its own."""

import ctypes
import fcntl
import json
import re
import socket
import struct
import sys
from pathlib import Path

import pytest

from tests.documents.scans import ENGLISH, Sheet, accuracy, saved
from tests.documents.support import FAST, output_of, read
from tests.knowledge.support import Shelf
from tests.speech.support import CALL, words
from tests.support.api import answer
from tests.support.mesh import Mesh
from tests.support.runs import call_tools
from tests.support.scripted_model import ScriptedModel, says

PROJECT = Path(__file__).with_name("project")
RUNTIMES = {"BACKSTAY_RUNTIMES": "documents,speech"}

# From <linux/sockios.h>, <linux/if.h> and <linux/prctl.h>.
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL = 47, 4


def attempts_to_leave():
    """What found no route, and what went to a name server that would be on loopback.

    Libraries swallow such failures, but the kernel counts them for each namespace.
    """
    rows = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    counts = {
        names[0] + name: value
        for names, values in zip(rows[::2], rows[1::2], strict=True)
        for name, value in zip(names, values, strict=True)
    }
    return int(counts["Ip:OutNoRoutes"]) + int(counts["Udp:NoPorts"])


def raise_loopback():
    assert attempts_to_leave() == 0
    with socket.create_server(("", 0)) as own, socket.socket() as probe:
        with pytest.raises(OSError, match="unreachable"):
            probe.connect(("127.0.0.1", own.getsockname()[1]))
        assert attempts_to_leave() > 0  # So the count does notice.
        fcntl.ioctl(probe, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    # An ordinary user was lent capabilities for that, and bubblewrap would refuse them.
    arguments = map(ctypes.c_ulong, (_PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
    assert ctypes.CDLL(None).prctl(_PR_CAP_AMBIENT, *arguments) == 0


def tools(api, model):
    code = ("system__run_code", {"code": "print(6 * 7)"})
    hours, printed = call_tools(
        api, model, ("desk__opening_hours", {}), code, operation="desk.chat"
    )
    assert hours == "From nine to five."
    assert json.loads(printed)["stdout"] == "42\n", printed


def search(api, model):
    """No query shares a word with what it finds, so the embedding model is at work."""
    for text in ("Drinks green tea.", "Ships by rail."):
        answer(api.post("/api/agent/memories", json={"kind": "user-preference", "text": text}), 201)
    found = answer(api.post("/api/agent/memories/search", json={"query": "train delivery"}))
    assert found["results"][0]["text"] == "Ships by rail."

    shelf = Shelf(api, "desk.manuals")
    shelf.ready(shelf.add("refunds.md", text="Refunds take five days."))
    shelf.ready(shelf.add("parking.md", text="Cars park behind the shop."))
    assert shelf.texts("getting money back")[0] == "Refunds take five days."

    script = model.script(says("Five days."))
    output_of(api.start(f"How long do refunds take? {script.tag}", "desk.chat"))
    assert b"Refunds take five days." in script.bodies[0]
    assert b"Ships by rail." in script.bodies[0]


def console(api, _):
    files = re.findall(r'(?:src|href)="([^"]+)"', api.get("/console/").text)
    assert any(name.endswith(".js") for name in files)
    for name in files:
        if not name.startswith("data:"):
            assert name.startswith("/console/assets/")
            assert api.get(name).status_code == 200


def document(api, _):
    scan = saved("PNG", Sheet().write(ENGLISH).scan())
    text = read(api, FAST, scan)["text"]
    assert accuracy(text, ENGLISH) > 0.95, text


def speech(api, _):
    audio = output_of(api.start({"text": CALL}, "speech.synthesize", runtime="speech"))["audio"]
    given = {"source": {"artifactId": audio["artifactId"]}, "language": "en"}
    heard = output_of(api.start(given, "speech.transcribe.batch", runtime="speech"))["text"]
    assert len(set(words(heard)) & set(words(CALL))) >= 3, heard  # The voice varies.


def main(directory):
    raise_loopback()
    before = attempts_to_leave()
    with (
        ScriptedModel() as model,
        Mesh(directory, PROJECT, MODEL_URL=model.url, **RUNTIMES) as mesh,
    ):
        assert attempts_to_leave() == before, "Starting reached for the network."
        for use in (tools, search, console, document, speech):
            use(mesh.admin, model)
            assert attempts_to_leave() == before, f"{use.__name__} reached for the network."
            print(use.__name__)
    assert attempts_to_leave() == before, "Stopping reached for the network."
    errors = [record for record in mesh.log_records() if record["level"] == "error"]
    assert errors == [], errors


if __name__ == "__main__":
    main(Path(sys.argv[1]))
