"""Who may talk to the workspace: this machine's browser, once it has shown the token."""

import hmac
from collections.abc import Callable
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response

HOST = "127.0.0.1"
# Vue compiles its templates in the page. Nothing may be loaded from elsewhere or sent there.
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'",
    ),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


class Guard:
    """ASGI middleware, in front of pages, files and the web socket alike."""

    def __init__(self, app: Callable, token: str, port: int) -> None:
        self.app, self.token = app, token.encode()
        # Browsers share cookies between the ports of a host.
        self.cookie, self.hosts = f"facenet3d_{port}", {f"{host}:{port}" for host in (HOST, "localhost")}

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), self.token)

    def _refusal_or_welcome(self, request: HTTPConnection) -> Response | None:
        # Another name for this address is DNS rebinding, and another origin is another page.
        host = request.headers.get("host", "")
        if host not in self.hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("The workspace answers only its own pages.", 403)
        if request.scope["type"] == "http" and self._is_token(request.query_params.get("token", "")):
            welcome = RedirectResponse(request.url.remove_query_params("token"), 303)
            welcome.set_cookie(self.cookie, self.token.decode(), httponly=True, samesite="lax")
            return welcome
        if not self._is_token(request.cookies.get(self.cookie, "")):
            return PlainTextResponse("Open the address that facenet3d review printed, with its token.", 403)
        return None

    async def __call__(self, scope: dict[str, Any], receive: Callable, send: Callable) -> None:
        async def send_with_headers(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        if scope["type"] == "lifespan" or not (answer := self._refusal_or_welcome(HTTPConnection(scope))):
            await self.app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await answer(scope, receive, send)
