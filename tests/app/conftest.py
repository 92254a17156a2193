"""A real server on a free loopback port, and Chromium to visit it."""

import shutil
import socket
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from app.server import create_app
from app.workbench import Workbench

QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]
PATIENCE_MS = 90_000


@contextmanager
def serving(app):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.02)
    yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
    server.should_exit = True
    thread.join()


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """`serve(models)` starts a server in this process, and gives its URL and its workbench."""
    with ExitStack() as stack:
        environment = stack.enter_context(pytest.MonkeyPatch.context())
        environment.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("uploads")))

        def start(models):
            bench = Workbench([str(model) for model in models], "cpu")
            return stack.enter_context(serving(create_app(bench))), bench

        yield start


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)


@pytest.fixture
def visit(browser):
    """`visit(url)` opens the page as a new visitor. A script error or an outside request fails the test."""
    pages, faults = [], []

    def open_page(url):
        def check(request):
            if not request.url.removeprefix("blob:").startswith((url.split("?")[0], "data:")):
                faults.append(request.url)

        pages.append(page := browser.new_page(viewport={"width": 1366, "height": 768}))
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", check)
        page.on("pageerror", faults.append)
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults
