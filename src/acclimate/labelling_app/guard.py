"""Access control for the server. In particular, it rejects requests from other sites that are open in the browser."""

import hashlib
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from acclimate.utils.limits import MAX_REQUEST_BYTES

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
TOKEN_BYTES = 24
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class RequestGuard:
    """HTTP middleware that checks each request's host or token, its origin and its body.

    Attributes:
        token: The secret that each request must have in its query or in a cookie. With None, each request must be
            addressed to a loopback host instead.
    """

    token: str | None = None

    @classmethod
    def from_host(cls, host: str) -> RequestGuard:
        """Return the guard for a server on `host`, with a new random access token unless `host` is loopback."""
        return cls(None if host in LOOPBACK_HOSTS else secrets.token_urlsafe(TOKEN_BYTES))

    async def __call__(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        """Reject `request` or pass it to `call_next`, and add the security headers to the response."""
        response = self._check_access(request) or _check_origin(request) or _check_body(request)
        if response is None:
            response = self._move_token_to_cookie(request) or await call_next(request)
        response.headers.update(SECURITY_HEADERS)
        response.headers.setdefault("Cache-Control", "no-cache")
        return response

    def _check_access(self, request: Request) -> Response | None:
        """Return an error response if `request` is not authorised, and otherwise None.

        If the server has an access token, the request must have it in its query or in a cookie. Otherwise the request's
        Host header must be a loopback host.
        """
        if self.token is None:
            # With DNS rebinding, another site's name resolves to 127.0.0.1, but its requests still carry that name.
            if _is_loopback(request.headers.get("host", "")):
                return None
            return _create_error_response(HTTPStatus.FORBIDDEN, "This server accepts only requests to localhost.")
        candidate_tokens = (request.query_params.get("token"), request.cookies.get(self._cookie_name))
        if any(map(self._is_valid_token, candidate_tokens)):
            return None
        message = "Open the URL that `acclimate label` printed, including its token."
        return _create_error_response(HTTPStatus.UNAUTHORIZED, message)

    def _move_token_to_cookie(self, request: Request) -> Response | None:
        """Return a redirect to "/" that stores the access token in a cookie, if `request` is for "/?token=VALID_TOKEN".

        This removes the token from the browser's address bar. For any other request, return None.
        """
        if request.url.path != "/" or not self._is_valid_token(request.query_params.get("token")):
            return None
        response = RedirectResponse("/", HTTPStatus.SEE_OTHER)
        response.set_cookie(self._cookie_name, str(self.token), httponly=True, samesite="lax")
        return response

    def _is_valid_token(self, candidate: str | None) -> bool:
        """Return whether the server has an access token and `candidate` equals it, compared in constant time."""
        if not candidate or not self.token:
            return False
        return secrets.compare_digest(candidate.encode(), self.token.encode())

    @property
    def _cookie_name(self) -> str:
        """The name of the cookie that holds the access token. It is derived from a hash of the token."""
        # Cookies are shared between the ports of a host, so each server needs its own name.
        return f"acclimate-{hashlib.sha256(str(self.token).encode()).hexdigest()[:8]}"


def _check_origin(request: Request) -> Response | None:
    """Return a 403 response if another site sent `request`, and otherwise None. Following a link to "/" is allowed."""
    host = request.headers.get("host", "")
    has_own_origin = request.headers.get("origin") in (None, f"http://{host}", f"https://{host}")
    is_from_other_site = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    is_page_load = request.method == "GET" and request.url.path == "/"
    if has_own_origin and (is_page_load or not is_from_other_site):
        return None
    return _create_error_response(HTTPStatus.FORBIDDEN, "Requests from other sites are rejected.")


def _check_body(request: Request) -> Response | None:
    """Return None if `request` is a GET or has a JSON body of at most `MAX_REQUEST_BYTES`, or else an error response.

    A chunked body is rejected, because its length is not declared in advance.
    """
    if request.method == "GET":
        return None
    headers = request.headers
    if headers.get("content-type", "").partition(";")[0] != "application/json":
        return _create_error_response(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "The request body must be JSON.")
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        message = f"The request must have a Content-Length of at most {MAX_REQUEST_BYTES} bytes."
        return _create_error_response(HTTPStatus.CONTENT_TOO_LARGE, message)
    return None


def _is_loopback(host_header: str) -> bool:
    """Return whether an HTTP Host header names one of `LOOPBACK_HOSTS`. A malformed one, or one with "@", does not."""
    try:
        return urlsplit(f"//{host_header}").hostname in LOOPBACK_HOSTS and "@" not in host_header
    except ValueError:
        return False


def _create_error_response(status: HTTPStatus, message: str) -> Response:
    """Return a response with the HTTP `status` and the JSON body `{"error": message}`."""
    return JSONResponse({"error": message}, status)
