"""An OIDC issuer on loopback: it signs tokens, and serves its public keys."""

import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

AUDIENCE = "backstay"


class Issuer:
    def __init__(self):
        self.keys = {}  # By id: the algorithm and the private key.
        self.fetches = 0
        self.status = 200
        self.add_key()
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                issuer.fetches += 1
                self.send_response(issuer.status)
                self.send_header("location", "/moved")
                self.end_headers()
                self.wfile.write(json.dumps(issuer.key_set()).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.settings = {
            "oidc_issuer": self.url,
            "oidc_audience": AUDIENCE,
            "oidc_jwks_url": f"{self.url}/keys",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add_key(self, algorithm="ES256", key=None):
        """Later tokens are signed with it."""
        self.key_id = uuid.uuid4().hex
        self.keys[self.key_id] = algorithm, key or ec.generate_private_key(ec.SECP256R1())

    def key_set(self):
        public = [
            jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
            | {"kid": key_id}
            for key_id, (algorithm, key) in self.keys.items()
        ]
        return {"keys": [{"kty": "unheard-of"}, *public]}

    def claims(self, subject, **changes):
        """None leaves a claim out."""
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": subject, "exp": time.time() + 600}
        return {name: value for name, value in (claims | changes).items() if value is not None}

    def token(self, subject, **changes):
        algorithm, key = self.keys[self.key_id]
        return jwt.encode(self.claims(subject, **changes), key, algorithm, {"kid": self.key_id})
