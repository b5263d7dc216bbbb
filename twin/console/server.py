"""The console's HTTP server: authorisation, security headers and the listening socket."""

import ipaddress
import os
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from graphtsc.adapters.sql.database import Database, DatabaseError
from graphtsc.networks.errors import InputError, TwinError
from graphtsc.twin.console import assets
from graphtsc.twin.console.api import create_router
from graphtsc.twin.settings import TOKEN_FILE, Settings

MAX_BODY_BYTES = 20_000
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def create_app(database: Database, token: str, site: str | None, *, loopback: bool) -> FastAPI:
    app = FastAPI(title="graphtsc-twin", docs_url=None, redoc_url=None, openapi_url="/api/openapi.json")
    app.include_router(create_router(database, site))
    files = {f"/{name}": file for name, file in assets.load_assets().items()}
    files["/"] = assets.render_page(inline=False), "text/html"

    @app.middleware("http")
    async def handle_request(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        if denial := _authorize_request(request, token, loopback=loopback, public=request.url.path in files):
            return JSONResponse({"detail": denial[1]}, denial[0])
        file = files.get(request.url.path) if request.method == "GET" else None
        response = Response(file[0], media_type=file[1]) if file else await call_next(request)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(TwinError)
    def handle_error(_: Request, error: TwinError) -> Response:
        status_code = 400 if isinstance(error, InputError) else 503 if isinstance(error, DatabaseError) else 409
        return JSONResponse({"detail": str(error)}, status_code)

    return app


def _authorize_request(request: Request, token: str, *, loopback: bool, public: bool) -> tuple[int, str] | None:
    """Return the status and message of a denial, or None. The token is a header, not a cookie, which prevents CSRF."""
    headers, is_mutating = request.headers, request.method not in ("GET", "HEAD")
    if loopback and not _is_loopback(headers.get("host", "")):  # Prevents DNS rebinding.
        return 403, "the Host header must be localhost or a loopback address"
    if is_mutating and headers.get("origin", "").partition("://")[2] not in ("", headers.get("host")):
        return 403, "cross-origin requests are rejected"
    has_token = secrets.compare_digest(headers.get("authorization", "").encode(), f"Bearer {token}".encode())
    if not has_token and (is_mutating or not (loopback or public)):
        return 401, "the console's token is missing or incorrect"
    length = headers.get("content-length", "")
    if is_mutating and not (length.isdecimal() and int(length) <= MAX_BODY_BYTES):
        return 413, f"Content-Length is required, and must be at most {MAX_BODY_BYTES} bytes"
    return None


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False


def _load_token(settings: Settings) -> str:
    """Without the `token` setting, generate one into `TOKEN_FILE`, readable only by its owner. It is never printed."""
    if settings.token:
        return settings.token.get_secret_value()
    with suppress(FileExistsError), open(TOKEN_FILE, "x", opener=partial(os.open, mode=0o600)) as file:
        print(secrets.token_urlsafe(24), file=file)
    if len(token := TOKEN_FILE.read_text().strip()) < 16:
        raise InputError(f"{TOKEN_FILE}: a token needs at least 16 characters")
    return token


@contextmanager
def serve_console(database: Database, settings: Settings, site: str | None) -> Iterator[str]:
    """Yield the console's URL."""
    try:
        address = urlsplit(f"//{settings.listen}")
        if not address.hostname or address.port is None:
            raise ValueError
        family = socket.AF_INET6 if ":" in address.hostname else socket.AF_INET
        listener = socket.create_server((address.hostname, address.port), family=family)
    except ValueError:
        raise InputError(f"listen: {settings.listen!r} must look like 127.0.0.1:8470") from None
    except OSError as error:
        raise TwinError(f"cannot listen on {settings.listen}: {error.strerror}: change --listen") from None
    with listener:
        host, port = listener.getsockname()[:2]
        app = create_app(database, _load_token(settings), site, loopback=ipaddress.ip_address(host).is_loopback)
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False, timeout_graceful_shutdown=2))
        thread = threading.Thread(target=server.run, args=([listener],), name="console", daemon=True)
        thread.start()
        try:
            yield f"http://{settings.listen.rpartition(':')[0]}:{port}/"
        finally:
            server.should_exit = True
            thread.join()


def describe_token_source(settings: Settings) -> str:
    return "actions need the token " + ("that is set" if settings.token else f"in {TOKEN_FILE}")
