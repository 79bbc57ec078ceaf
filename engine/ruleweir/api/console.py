"""Serving the console's files, and signing a browser in.

The page keeps its token where only its own origin can read it. The cookie, which other ports of
the same host also get, is only that token's digest and opens nothing but these files.
"""

from html import escape
from http import HTTPStatus
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from ruleweir.errors import Denied, NotFound
from ruleweir.service import Service
from ruleweir.service.tokens import digest

_FILES = Path(__file__).parents[1] / "console"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_SIGNED_OUT = """<!doctype html><html lang="en"><meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width"><title>Sign in · Ruleweir</title>
<h1>Sign in to Ruleweir</h1><p>{}</p><p>Run <code>ruleweir console</code> beside the engine, or
<code>ruleweir console --server URL</code> with <code>RULEWEIR_TOKEN</code> set.</p></html>"""


def add_console(app: FastAPI, service: Service) -> None:
    cookie = f"ruleweir-{service.store.identity()}"
    files = {
        path.relative_to(_FILES).as_posix(): path
        for path in _FILES.rglob("*")
        if path.suffix in _TYPES
    }

    def is_signed_in(request: Request) -> bool:
        try:
            return bool(service.grant_of(request.cookies.get(cookie, "")))
        except Denied:
            return False

    @app.get("/console/sign-in", include_in_schema=False)
    def sign_in(request: Request, ticket: str = "") -> Response:
        try:
            token = service.redeem_ticket(ticket)
        except Denied:
            return _signed_out("This link has been used, or is too old.")
        response = RedirectResponse(f"./#token={token}", HTTPStatus.SEE_OTHER)
        secure = request.url.scheme == "https"
        response.set_cookie(cookie, digest(token), 7 * 86_400, httponly=True, secure=secure)
        return response

    @app.get("/", include_in_schema=False)
    def home(request: Request) -> Response:
        return RedirectResponse("console/") if is_signed_in(request) else _signed_out()

    @app.get("/console/{name:path}", include_in_schema=False)
    def file(request: Request, name: str) -> Response:
        if not is_signed_in(request):
            return _signed_out()
        if (path := files.get(name or "index.html")) is None:
            raise NotFound("the console has no such file.")
        return Response(path.read_bytes(), media_type=_TYPES[path.suffix])


def _signed_out(why: str = "This browser is not signed in.") -> Response:
    headers = {"WWW-Authenticate": "Bearer"}
    return HTMLResponse(_SIGNED_OUT.format(escape(why)), HTTPStatus.UNAUTHORIZED, headers)
