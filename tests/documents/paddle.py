"""Stands in for PaddleOCR's HTTP serving: its shapes, with whatever lines a test gives."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Paddle(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.answers = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def found(sheet, scale):
    """What it would answer for an upright picture of the sheet."""
    polys = []
    for text, x, y, size in sheet.texts:
        left, right, top, bottom = x, x + len(text) * size * 0.45, y - size, y + size / 4
        corners = (left, top), (right, top), (right, bottom), (left, bottom)
        polys.append([[round(scale * each) for each in corner] for corner in corners])
    texts = [text for text, *_ in sheet.texts]
    pruned = {"rec_texts": texts, "rec_scores": [0.97] * len(texts), "rec_polys": polys}
    return 200, {"errorCode": 0, "result": {"ocrResults": [{"prunedResult": pruned}]}}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(200 if self.path == "/health" else 404, {"errorCode": 0})

    def do_POST(self):
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["content-length"])))
        )
        self._send(*(self.server.answers.pop(0) if self.path == "/ocr" else (404, {})))

    def _send(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())
