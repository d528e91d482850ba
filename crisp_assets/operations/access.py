"""ASGI middleware that authenticates each request to `crisp ui`, and rejects cross-site requests."""

import hmac
import re
import socket
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crisp_assets.operations.peer_user import find_peer_user_id

TOKEN_VARIABLE = "CRISP_UI_TOKEN"
WILDCARD_TO_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}

_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def is_loopback(hostname: str) -> bool:
    return hostname == "localhost" or (_is_ip_address(hostname) and ip_address(hostname).is_loopback)


@dataclass(frozen=True)
class AccessControl:
    """Passes a request to `app` only if it has `token`, a known `Host`, and no foreign `Origin`."""

    app: ASGIApp
    token: str = field(repr=False)
    bind_host: str
    port: int
    ui_url: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        if rejection := self._check_request(request):
            return await rejection(scope, receive, send)
        is_login = _is_equal(request.query_params.get("token", ""), self.token)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                # A page on another port of this host is same-site, so its frames would be sent the cookie.
                headers["X-Frame-Options"] = "SAMEORIGIN"
                if is_login:
                    headers.append("Set-Cookie", self._format_cookie(request))
            await send(message)

        app = self.app
        if is_login and scope.get("method") == "GET" and "text/html" in request.headers.get("accept", ""):
            app = _redirect_without_token(request)
        return await app(scope, receive, send_with_headers)

    def _check_request(self, request: HTTPConnection) -> Response | None:
        """Return the error response for `request`, or None if it is allowed."""
        host = request.headers.get("host", "").lower()
        if not self._is_allowed_host(host):
            return PlainTextResponse("Unknown Host header. Set `ui_url` in operations.yaml to this address.", 403)
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", self._get_public_origin()):
            return PlainTextResponse("Foreign Origin header. Behind a proxy, set `ui_url` in operations.yaml.", 403)
        if not self._is_authenticated(request):
            advice = "Open the URL with ?token= that `crisp ui` printed, or send `Authorization: Bearer TOKEN`."
            return PlainTextResponse(f"The token is missing or wrong. {advice}", 401, {"WWW-Authenticate": "Bearer"})
        # Dagster executes GraphQL mutations from a query string, and a link from any site is sent the cookie.
        has_mutation = any(re.search(r"\bmutation\b", query) for query in request.query_params.getlist("query"))
        if has_mutation and request.scope.get("method") != "POST":
            return PlainTextResponse("A GraphQL mutation requires POST.", 405, {"Allow": "POST"})
        return None

    def _is_allowed_host(self, host: str) -> bool:
        """Ignore the port, which a tunnel changes. DNS rebinding needs a name, so IP addresses are safe."""
        if not (match := _HOST_HEADER.fullmatch(host)):
            return False
        hostname = match["ipv6"] or match["name"]
        if is_loopback(hostname) or hostname in (self.bind_host.lower(), urlsplit(self.ui_url or "").hostname):
            return True
        return not is_loopback(self.bind_host) and (
            _is_ip_address(hostname) or hostname == socket.gethostname().lower()
        )

    def _is_authenticated(self, request: HTTPConnection) -> bool:
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        return (
            (scheme.lower() == "bearer" and _is_equal(credentials.strip(), self.token))
            or _is_equal(request.query_params.get("token", ""), self.token)
            or _is_equal(request.cookies.get(self._cookie_name, ""), self._compute_cookie_value(request))
        )

    def _get_public_origin(self) -> str | None:
        """Return the origin of `ui_url` as a browser serialises it."""
        if not self.ui_url:
            return None
        parts = urlsplit(self.ui_url.lower())
        return f"{parts.scheme}://{parts.netloc.removesuffix(_DEFAULT_PORTS[parts.scheme])}"

    @property
    def _cookie_name(self) -> str:
        """Includes the port, because the servers of one host share their cookies."""
        return f"crisp_ui_{self.port}"

    def _compute_cookie_value(self, request: HTTPConnection) -> str:
        """Bind the cookie to the client's local user, because a browser also sends it to other users' ports."""
        client, server = request.scope.get("client"), request.scope.get("server")
        is_direct = "x-forwarded-for" not in request.headers  # otherwise uvicorn takes `client` from that header
        user_id = find_peer_user_id(client, server) if client and server and is_direct else None
        return hmac.new(self.token.encode(), f"cookie {user_id}".encode(), "sha256").hexdigest()

    def _format_cookie(self, request: HTTPConnection) -> str:
        """SameSite is Lax so that the link in an alert opens without the token."""
        is_https = request.scope["scheme"] == "https" or self._get_public_origin() == f"https://{request.url.netloc}"
        value = self._compute_cookie_value(request)
        return f"{self._cookie_name}={value}; Path=/; HttpOnly; SameSite=Lax{'; Secure' * is_https}"


def _redirect_without_token(request: HTTPConnection) -> Response:
    """Remove the token from the address bar. The location is relative, so it is correct behind a proxy."""
    url = request.url.remove_query_params("token")
    return RedirectResponse(f"/{url.path.lstrip('/')}{'?' * bool(url.query)}{url.query}", 303)


def _is_equal(actual: str, expected: str) -> bool:
    return bool(expected) and hmac.compare_digest(actual.encode(), expected.encode())


def _is_ip_address(hostname: str) -> bool:
    try:
        ip_address(hostname)
    except ValueError:
        return False
    return True
