"""Serve the labelling page over HTTP."""

import socket
import threading
import webbrowser
from contextlib import suppress

import uvicorn

from acclimate.errors import Remedy
from acclimate.errors.labelling import ListenError
from acclimate.labelling.session import AnnotationSession
from acclimate.labelling_app.app import create_app
from acclimate.labelling_app.guard import RequestGuard

WILDCARD_HOSTS = ("0.0.0.0", "::")
SHUTDOWN_TIMEOUT_SECONDS = 2


def serve(session: AnnotationSession, host: str, port: int, open_browser: bool) -> None:
    """Print the page's URL, and serve the page until Ctrl-C.

    Args:
        session: The session on the project.
        host: The address to listen on. Any address other than loopback requires a token, which the URL includes.
        port: The TCP port. 0 selects a free one.
        open_browser: Whether to open the URL in the default browser.

    Raises:
        ListenError: If the address is unavailable.
    """
    guard = RequestGuard.from_host(host)
    listener = create_listener(host, port)
    url = _format_url(host, listener.getsockname()[1], guard.token)
    print(f"Label at {url}\nEvery label is saved immediately. Ctrl-C stops the server.", flush=True)
    if open_browser:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    with suppress(KeyboardInterrupt):
        create_server(session, guard).run([listener])


def create_listener(host: str, port: int) -> socket.socket:
    """Return a TCP socket that listens on `host` and `port`.

    Raises:
        ListenError: If the address is unavailable.
    """
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ListenError(
            f"Cannot listen on {host}, port {port}: {error.strerror}.",
            host=host,
            port=port,
            remedy=Remedy("listen on any free port", None, {"port": 0}),
        ) from error
    # With Nagle's algorithm, a response's body would wait about 40 ms for the browser to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(session: AnnotationSession, guard: RequestGuard) -> uvicorn.Server:
    """Return a Uvicorn server for the labelling page. Start it by passing a list of listening sockets to its `run`."""
    app = create_app(session, guard)
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS))


def _format_url(host: str, port: int, token: str | None) -> str:
    """Return the labelling page's URL, with any access `token`. A wildcard `host` becomes this machine's host name."""
    if host in WILDCARD_HOSTS:
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host}]"
    query = f"?token={token}" if token else ""
    return f"http://{host}:{port}/{query}"
