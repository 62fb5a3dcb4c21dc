"""The real daemon on the demo's virtual belt, and headless Chromium on its console."""

import os
import re
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

PASSWORD = "ripe and red"
PATIENCE_S = 120

# Small and slow, so that a browser fits beside it on two cores.
CONFIG = f"""# The north line.
[camera]
width = 640
height = 360
fps = 8

[belt]
mm_per_px = 0.3
speed = "fixed"
speed_mm_s = 160

[[lane]]
from_mm = 0
to_mm = 54
nozzle_mm = 250

[[lane]]
from_mm = 54
to_mm = 108
nozzle_mm = 250

[engine]
threads = 1

[classifier]
threshold = -0.15   # agreed with the packer

[records]
crops_per_minute = 6000
borderline = 4

[console]
listen = "127.0.0.1:0"
password = "{PASSWORD}"
"""


def eventually(what, attempt):
    deadline = time.monotonic() + PATIENCE_S
    while not (outcome := attempt()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.2)
    return outcome


@dataclass
class Line:
    process: subprocess.Popen
    url: str
    file: Path


@pytest.fixture(scope="session")
def line(tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    (folder / "north.toml").write_text(CONFIG)
    (folder / "tmp").mkdir()
    command = [os.environ["CULLER"], "demo", "--count", "100000", "--config", folder / "north.toml"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env={**os.environ, "TMPDIR": str(folder / "tmp")})
    try:
        url = eventually("the address", lambda: re.search(r"http://\S+/", (folder / "log").read_text()))[0]
        # The demo's daemon works on a copy.
        yield Line(process, url, next(folder.glob("tmp/*/north.toml")))
        assert (folder / "north.toml").read_text() == CONFIG
    finally:
        process.send_signal(signal.SIGCONT)
        process.terminate()
        process.wait()
        print((folder / "log").read_text())


@pytest.fixture(scope="session")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "install chromium, or name it in CHROMIUM"
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def visitor(browser, line):
    """A tablet that has not signed in. A script error, a breach of the page's policy or a pop-up fails the test."""
    context = browser.new_context(viewport={"width": 1180, "height": 820}, has_touch=True, locale="en-GB")
    context.set_default_timeout(PATIENCE_S * 1000)
    page, mishaps = context.new_page(), []
    context.on("weberror", lambda error: mishaps.append(error.error))
    context.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
    context.on("console", lambda message: "Security Policy" in message.text and mishaps.append(message.text))
    context.on("request", lambda request: request.url.startswith(line.url) or mishaps.append(request.url))
    page.goto(line.url)
    yield page
    context.close()
    assert mishaps == []


@pytest.fixture
def page(visitor):
    visitor.get_by_label("Password").fill(PASSWORD)
    visitor.get_by_role("button", name="Sign in").tap()
    expect(visitor.locator("#recipe-now")).to_have_text("None")
    return visitor
