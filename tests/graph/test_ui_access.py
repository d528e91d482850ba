"""Access control of the real `crisp ui` with its default, random token."""

import os
import shutil
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.graph.serving import serving, wait_for
from tests.harness import Project

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

CRISP = Path(sys.executable).with_name("crisp")
LAUNCH = """mutation {launchRun(executionParams: {
    selector: {repositoryLocationName: "crisp", repositoryName: "__repository__", jobName: "verify"}
}) {__typename}}"""
RUNS = "{runsOrError{... on Runs{results{id}}}}"
OPEN_WEBSOCKET = """url => new Promise(resolve => {
    const socket = new WebSocket(url.replace("http", "ws") + "/graphql", "graphql-ws");
    socket.onopen = () => resolve(true);
    socket.onerror = () => resolve(false);
})"""
POST = "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'}).then(() => null)"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("access")).example()
    with serving(CRISP, project.root, project.root, random_token=True) as server:
        yield server


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
        page.set_default_timeout(120_000)
        yield page


def get_status(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, headers=headers), timeout=60) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def test_every_path_answers_401_without_the_token(server):
    assert len(server.token) >= 32
    for path in ("", "graphql", "server_info", "favicon.png", "download_debug/1", "report_asset_check/silver"):
        assert get_status(f"{server.url}/{path}") == 401
    handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    assert get_status(f"{server.url}/graphql", **handshake, **{"Sec-WebSocket-Key": "A" * 22 + "=="}) == 401


def test_the_printed_url_logs_a_browser_in_and_another_origin_cannot_use_its_cookie(server, page, tmp_path):
    assert page.goto(server.url).status == 401
    assert not page.evaluate(OPEN_WEBSOCKET, server.url)
    page.goto(server.login_url)
    assert server.token not in page.url
    page.goto(f"{server.url}/locations/crisp/jobs/load_source")
    expect(page.get_by_role("button", name="Materialize all")).to_be_visible(timeout=120_000)
    assert page.evaluate(OPEN_WEBSOCKET, server.url)

    # Another port of the same host is same-site, so the browser sends the cookie with each of these requests.
    launch_url = f"{server.url}/graphql?{urlencode({'query': LAUNCH})}"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other_site:
        threading.Thread(target=other_site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other_site.server_port}")
        other_site.shutdown()
    assert not page.evaluate(OPEN_WEBSOCKET, server.url)
    page.evaluate(POST, launch_url)
    page.evaluate("url => new Promise(resolve => Object.assign(new Image(), {onerror: resolve, src: url}))", launch_url)
    assert server.graphql(RUNS)["runsOrError"]["results"] == []

    page.goto(f"{server.url}/server_info")
    page.evaluate(POST, launch_url)
    assert len(server.graphql(RUNS)["runsOrError"]["results"]) == 1


def list_listening_sockets(server):
    """Return the TCP addresses and the Unix socket paths on which the server's processes listen."""
    inodes = set()
    for pid in server.processes():
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            with suppress(OSError):
                inodes.add(str(descriptor.readlink()).removeprefix("socket:[").removesuffix("]"))
    tcp = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    unix = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    return (
        [row[1] for row in tcp if row[3] == "0A" and row[9] in inodes],
        [Path(row[7]) for row in unix if len(row) > 7 and row[6] in inodes],
    )


def test_no_other_port_or_socket_is_open_to_other_users(server):
    wait_for(lambda: len(set(list_listening_sockets(server)[1])) >= 2)  # the webserver's code server and the daemon's
    addresses, socket_paths = list_listening_sockets(server)
    assert addresses == [f"0100007F:{server.port:04X}"]
    assert all(path.is_absolute() and path.parent.stat().st_mode & 0o777 == 0o700 for path in socket_paths)
    command_lines = b""
    for pid in server.processes():
        with suppress(OSError):
            command_lines += Path(f"/proc/{pid}/cmdline").read_bytes()
    assert b"webserver" in command_lines
    assert server.token.encode() not in command_lines


def test_a_token_that_no_header_can_carry_is_a_usage_error(project):
    command = [CRISP, "ui", "--programme", project.example().root]
    result = subprocess.run(command, env=os.environ | {"CRISP_UI_TOKEN": "é"}, capture_output=True, timeout=120)
    assert (result.returncode, b"CRISP_UI_TOKEN must be printable ASCII" in result.stderr) == (2, True)
