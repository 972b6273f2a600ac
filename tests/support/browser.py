"""Servers of the labelling page, and a driver for its tabs. The page's benchmark uses `ServerProcess` too."""

import re
import subprocess
import sys
import threading

from playwright.sync_api import expect

from acclimate.labelling.session import AnnotationSession
from acclimate.labelling_app.guard import RequestGuard
from acclimate.labelling_app.server import create_listener, create_server
from support.clock import FakeClock, wait_for_round_job

# This only turns a failure into a report. No passing test comes close to it.
TIMEOUT_MS = 120_000
# These are constants of static/timing.js.
MIN_DISPLAY_MS = 300
SEARCH_DEBOUNCE_MS = 250
RECONNECT_MS = 1000
TUNING_STATUS_POLL_MS = 2000
LEASE_RENEWAL_MS = 20_000
IDLE_TIMEOUT_MS = 300_000

# Waits for the page's queue of operations to drain, and returns whether the page then accepts input.
# The timeout uses `postTask`, because the paused clock replaces `setTimeout`.
_DRAIN_QUEUE = """async (timeoutMs) => {
    const { enqueueBackgroundWork } = await import("/actions/queue.js");
    await new Promise((resolve, reject) => {
        enqueueBackgroundWork(resolve);
        window.scheduler?.postTask(() => reject(new Error("The queue did not drain.")), { delay: timeoutMs });
    });
    return !document.querySelector("body[aria-busy=true], #pause:not([inert]) progress");
}"""
_MAX_READY_STEPS = 20

expect.set_options(timeout=TIMEOUT_MS)


class ServerProcess:
    """The `acclimate label` command in a subprocess, with the command-line `options`. A restart keeps the port."""

    def __init__(self, project_directory, *options):
        self._command = [sys.executable, "-m", "acclimate", "label", str(project_directory), "--no-browser", *options]
        self._port = "0"

    def start(self):
        self._process = subprocess.Popen([*self._command, "--port", self._port], stdout=subprocess.PIPE, text=True)
        match = re.search(r"http://127\.0\.0\.1:(\d+)/", self._process.stdout.readline())
        self.url = match.group(0)
        self._port = match.group(1)
        return self

    def kill(self):
        self._process.kill()
        self._process.communicate()

    def wait_until_idle(self):
        """Return at once: the work between rounds cannot be observed from here, so a test must not finish a batch."""


class ServerThread:
    """The page's server in this process, with a `FakeClock`. A restart has a new session, and keeps the port."""

    def __init__(self, project, **session_options):
        self._project = project
        self._session_options = session_options
        self._port = 0
        self.clock = FakeClock()

    def start(self):
        self.session = AnnotationSession(self._project, clock=self.clock, **self._session_options)
        listener = create_listener("127.0.0.1", self._port)
        self._port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}/"
        self._server = create_server(self.session, RequestGuard())
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        return self

    def stop(self):
        self._server.should_exit = True
        self._thread.join()
        self.wait_until_idle()
        self.session.close()

    def wait_until_idle(self):
        wait_for_round_job(self.session)


class Tab:
    """A tab of the labelling page, in a browser context whose clock is paused.

    The page's time passes only in `advance_clock` and `wait_until_ready`, and does so for all tabs of the context.
    `press`, `click` and `go_to` act as a user who waits for the page. For input without waiting, use `page`.
    """

    def __init__(self, page, server):
        self.page = page
        self._server = server
        self.message = page.locator("#message")
        self.error_message = page.locator("#message-bar.error #message")

    def locate(self, selector):
        return self.page.locator(selector)

    def locate_button(self, name):
        return self.page.get_by_role("button", name=name)

    def wait_for_requests(self):
        """Wait for the page's queued operations, without advancing its clock. Return whether it accepts input."""
        return self.page.evaluate(_DRAIN_QUEUE, TIMEOUT_MS)

    def wait_until_ready(self):
        """Wait for the page and the server, and advance the clock until the page accepts input."""
        for _ in range(_MAX_READY_STEPS):
            if self.wait_for_requests():
                return
            self._server.wait_until_idle()
            self.page.clock.run_for(MIN_DISPLAY_MS)
        raise AssertionError("The page does not accept input.")

    def advance_clock(self, milliseconds):
        """Jump forward in time, fire each due timer once, and wait until the page is ready."""
        self.wait_for_requests()
        self.page.clock.fast_forward(milliseconds)
        self.wait_until_ready()

    def press(self, *keys):
        for key in keys:
            self.wait_until_ready()
            self.page.keyboard.press(key)
        self.wait_until_ready()

    def type_text(self, text):
        self.wait_until_ready()
        self.page.keyboard.type(text)

    def click(self, locator):
        self.wait_until_ready()
        locator.click()
        self.wait_until_ready()

    def go_to(self, view_name):
        link = self.page.get_by_role("link", name=view_name)
        self.click(link)
        expect(link).to_have_attribute("aria-current", "page")
        self.wait_until_ready()

    def get_displayed_id(self):
        """Return the id of the large image."""
        self.wait_until_ready()
        return self.locate("#single-image:not([inert]):has(#image-viewer img) #item-id").inner_text()

    def get_class_options(self):
        self.wait_until_ready()
        return self.locate("#class-options .name").all_inner_texts()

    def get_thumbnail_ids(self, selector):
        """Return the ids of the thumbnails within `selector`, in order."""
        self.wait_until_ready()
        return self.locate(f"{selector} img").evaluate_all("images => images.map((image) => image.alt)")

    def wait_for_tiles(self):
        """Return the grid's tiles once their thumbnails have loaded. Until then, they cannot be ticked."""
        self.wait_until_ready()
        self.page.wait_for_function("""async () => {
            const images = [...document.querySelectorAll("#grid-tiles img")];
            const waitForLoad = (image) => new Promise((resolve) => image.addEventListener("load", resolve));
            await Promise.all(images.map((image) => (image.complete ? image.decode() : waitForLoad(image))));
            return true;
        }""")
        return self.locate("#grid-tiles li")
