"""`crisp ui` as a real process, on a free port of the loopback address."""

import json
import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

BACKFILL = """
mutation($backfill: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $backfill) {... on LaunchBackfillSuccess {backfillId}}
}
"""
TOKEN = "test-token"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(condition, seconds=240, step=0.5):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(step)
    return result


class Server:
    def __init__(self, process, port, prefix):
        self.process, self.port, self.url = process, port, f"http://127.0.0.1:{port}{prefix}"
        self.token = TOKEN

    def graphql(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(f"{self.url}/graphql", body, headers)
        with _DIRECT.open(request, timeout=60) as response:
            answer = json.load(response)
        assert "errors" not in answer, answer
        return answer["data"]

    def assets(self):
        """Empty until the server answers with its definitions loaded."""
        assert self.process.poll() is None, "crisp ui ended"
        with suppress(OSError):
            return {
                "/".join(node["assetKey"]["path"])
                for node in self.graphql("{assetNodes{assetKey{path}}}")["assetNodes"]
            }
        return set()

    def processes(self):
        """Those of the server's session that are still running."""
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                state, _, _, session, *_ = stat.read_text().rpartition(")")[2].split()
                if int(session) == self.process.pid and state != "Z":
                    found.append(int(stat.parent.name))
        return found


@contextmanager
def serving(crisp, programme, cwd, prefix="", stdout=None, random_token=False):
    """With `random_token`, CRISP_UI_TOKEN is empty, and `login_url` and `token` come from the printed URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [crisp, "ui", "--programme", programme, "--port", str(port)]
    environment = os.environ | {"CRISP_UI_TOKEN": "" if random_token else TOKEN}
    stdout = subprocess.PIPE if random_token else stdout
    process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=stdout, text=True, start_new_session=True)
    server = Server(process, port, prefix)
    try:
        if random_token:
            server.login_url = process.stdout.readline().split()[-1]
            server.token = server.login_url.partition("?token=")[2]
        wait_for(server.assets)
        yield server
    finally:
        server.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.process.wait(60)
        with suppress(ProcessLookupError):
            os.killpg(server.process.pid, signal.SIGKILL)
