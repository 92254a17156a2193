"""The password, and the one gate that every admin request passes."""

import os
import secrets
import sys
from urllib.parse import urlsplit

from cachetools import TTLCache
from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

PASSWORD_VARIABLE = "GAMMASCOPE_ADMIN_PASSWORD"
PASSWORD_BYTES = 1024
SESSION_S = 12 * 3600
WRONG_GUESSES, GUESS_PAUSE_S = 10, 60  # from one address
REMEMBERED = 10_000  # sessions, and addresses that guessed wrong


def take_password() -> str:
    """The environment's password, removed so that no job inherits it; or else a new one, printed."""
    if password := os.environ.pop(PASSWORD_VARIABLE, "").strip():
        return password
    password = secrets.token_urlsafe(12)
    print(f"Admin password: {password}  (set {PASSWORD_VARIABLE} to choose your own)", file=sys.stderr)
    return password


class Access:
    """Sessions live in memory, so a restart ends them. Only the event loop's thread calls these methods."""

    def __init__(self, password: str) -> None:
        self._password = os.fsencode(password)
        self._sessions: TTLCache[str, bool] = TTLCache(REMEMBERED, SESSION_S)
        self._wrong: TTLCache[str, int] = TTLCache(REMEMBERED, GUESS_PAUSE_S)

    async def log_in(self, request: Request) -> Response:
        """The body is the password."""
        guess = b""
        async for chunk in request.stream():
            if len(guess := guess + chunk) > PASSWORD_BYTES:
                break
        address = request.client.host if request.client else ""
        if self._wrong.get(address, 0) >= WRONG_GUESSES:
            raise HTTPException(429, "Too many wrong passwords; try again in a minute.")
        if not secrets.compare_digest(guess.strip(), self._password):
            self._wrong[address] = self._wrong.get(address, 0) + 1
            raise HTTPException(403, "That is not the password.")
        token, response = secrets.token_urlsafe(), JSONResponse({})
        self._sessions[token] = True
        # With no path, the browser sends it to this route's folder only, under whatever prefix a proxy adds.
        secure = request.url.scheme == "https"
        response.set_cookie(
            _cookie(request), token, path=None, secure=secure, httponly=True, samesite="strict"
        )
        return response

    async def log_out(self, request: Request) -> None:
        self._sessions.pop(request.cookies[_cookie(request)], None)

    def guard(self, app: ASGIApp) -> ASGIApp:
        """Middleware that refuses before routing, so it covers every route and reads no stranger's body."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            request, answer = HTTPConnection(scope), app
            if request.cookies.get(_cookie(request)) not in self._sessions:
                answer = JSONResponse({"detail": "Log in first."}, 401)
            elif _from_another_page(request):
                answer = JSONResponse({"detail": "Only this server's own page may do that."}, 403)
            await answer(scope, receive, send)

        return guarded


def _cookie(request: HTTPConnection) -> str:
    """Browsers share cookies between a host's ports, where two servers would log each other out."""
    return f"gammascope-admin-{request.url.port or ''}"


def _from_another_page(request: HTTPConnection) -> bool:
    """SameSite still lets a page on another port send the cookie. Plain HTTP has no Sec-Fetch-Site."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and urlsplit(origin).netloc != request.headers.get("host")
