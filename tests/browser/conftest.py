import os
import shutil
import socket
import subprocess
import sys
import time
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect, sync_playwright

LAPTOP_VIEWPORT = {"width": 1366, "height": 768}
TIMEOUT_MS = 60_000


class DashboardServer:
    """`cellqc app` on a free port, using the workspace that CELLQC_WORKSPACE names."""

    def __init__(self):
        with socket.socket() as probe_socket:
            probe_socket.bind(("127.0.0.1", 0))
            self.port = probe_socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [sys.executable, "-m", "cellqc", "app", "--no-browser", "--port", str(self.port)]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        for _ in range(600):
            try:
                urlopen(f"{self.url}/_stcore/health").close()
                return self
            except OSError:
                time.sleep(0.1)
        self.stop()
        raise TimeoutError("The dashboard did not start.")

    def stop(self):
        self.process.kill()
        self.process.wait()


def launch_chromium(playwright):
    executable_path = (
        os.environ.get("CELLQC_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    return playwright.chromium.launch(executable_path=executable_path, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def chromium():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def server(workspace_path):
    dashboard_server = DashboardServer().start()
    yield dashboard_server
    dashboard_server.stop()


@pytest.fixture
def page(chromium, server):
    """A tab whose base URL is the dashboard's. The test fails on a visible traceback or a request to
    another host.
    """
    context = chromium.new_context(viewport=LAPTOP_VIEWPORT, base_url=server.url, reduced_motion="reduce")
    context.set_default_timeout(TIMEOUT_MS)
    request_urls = []
    context.on("request", lambda request: request_urls.append(request.url))
    tab = context.new_page()
    # A loading widget shifts those below it, so a click could miss. Each action therefore waits for it to
    # load.
    tab.add_locator_handler(tab.get_by_test_id("stSkeleton").filter(visible=True).first, lambda: None)
    yield tab
    tracebacks = tab.get_by_test_id("stException").all_inner_texts()
    context.close()
    assert not tracebacks
    assert [url for url in request_urls if url.startswith("http") and not url.startswith(server.url)] == []
