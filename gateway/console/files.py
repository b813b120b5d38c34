"""What `scripts/build-web` has put in static/. Nothing is read until it is asked for."""

from pathlib import Path

from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from backstay.errors import BackstayError, Code

_FOLDER = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "font-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob:",
    "media-src blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types vue",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        is_asset = path.startswith("assets/")  # Its name holds a digest of its content.
        if not (is_asset or (_FOLDER / "index.html").exists()):
            raise BackstayError(Code.NOT_FOUND, "The console is not built. Run `make install`.")
        response = await super().get_response(path if is_asset else "index.html", scope)
        caching = "public, max-age=31536000, immutable" if is_asset else "no-cache"
        response.headers.update({**_HEADERS, "cache-control": caching})
        return response

    async def check_config(self) -> None:
        """A missing folder is told to the caller, and is no fault."""


def routes() -> list[BaseRoute]:
    files = GZipMiddleware(_Files(directory=_FOLDER, check_dir=False), compresslevel=6)
    onward = RedirectResponse("/console/")
    return [
        Mount("/console", files),
        *(Route(path, onward, methods=["GET"]) for path in ("/", "/console")),
    ]
