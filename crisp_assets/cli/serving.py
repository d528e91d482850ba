"""Dagster's webserver and daemon as children of `crisp ui`, kept in step with the programme's files."""

import glob
import json
import logging
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlencode, urlsplit

import click

from crisp_assets.defs.factory import valid_operations
from crisp_assets.defs.history import own_instance
from crisp_assets.errors import CrispError, UpgradeRequiredError, UsageError
from crisp_assets.governance.upgrading import upgrade_if_unchanged
from crisp_assets.operations.access import TOKEN_VARIABLE, WILDCARD_TO_LOOPBACK, is_loopback
from crisp_assets.operations.running import DISK_FULL, is_full, record_disk
from crisp_assets.programme.operations import COPY_VARIABLE, FILE
from crisp_assets.programme.shipped import shipped
from crisp_assets.warehouse.files import replacing
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.instance import dagster_home, url_file
from crisp_assets.warehouse.locks import Busy, turn
from crisp_assets.warehouse.releases import content_hash, pointed_release, release_folder

LOG_BYTES = 10 << 20
_DAEMON, _WEBSERVER = "crisp_assets.defs.daemon", "crisp_assets.defs.webserver"
# `python -m`, until its input closes. A daemon that outlived a killed `crisp ui` would compete with the next one's.
_TETHERED = """
import os, runpy, signal, sys, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # Dagster ignores SIGTERM if a shell has it ignore SIGINT
threading.Thread(target=lambda: (os.read(0, 1), os.kill(os.getpid(), signal.SIGTERM)), daemon=True).start()
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
"""


def serve(home: Home, host: str, port: int) -> None:
    try:
        with turn(home, "ui", say=None):
            try:
                upgrade_if_unchanged(home)
            except UpgradeRequiredError as error:
                click.echo(error, err=True)
            _serve(home, host, port)
    except Busy as other:  # two daemons would each launch every scheduled run
        raise CrispError(f"This programme is already served by {other}.") from None


def _serve(home: Home, host: str, port: int) -> None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or secrets.token_urlsafe(32)
    if not re.fullmatch(r"[ -~]+", token):
        raise UsageError(f"{TOKEN_VARIABLE} must be printable ASCII, because it is sent in an HTTP header.")
    if not is_loopback(host):
        click.echo(f"{host}:{port} serves plain HTTP. On an untrusted network, put a TLS proxy in front.", err=True)
    settings = str(dagster_home(home) / "dagster.yaml")
    if glob.glob(settings) != [settings]:  # noqa: PTH207 (as Dagster does; by default it would send usage statistics)
        raise UsageError(
            f"Dagster's servers cannot find their settings in {home.root}, since they read brackets, * and ? in a "
            "path as a pattern. Rename the folder."
        )
    own_instance(home).dispose()
    log = dagster_home(home) / "ui.log"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Dagster's gRPC code servers have no authentication. Their sockets are in TMPDIR, which is given mode 0700.
    with tempfile.TemporaryDirectory(prefix="crisp-") as private_directory, _logged(log) as output:
        servers = _Servers(home, host, port, token, private_directory, output)
        try:
            click.echo(f"The Dagster UI is starting, and Ctrl-C stops it. Open {servers.format_login_urls()}")
            was_full = None
            while servers.running():
                if (full := is_full(home)) != was_full:
                    record_disk(home, full, click.echo, bool(was_full))
                    if full:
                        click.echo(DISK_FULL, err=True)
                was_full = full
                time.sleep(1)
                servers.follow()
        except KeyboardInterrupt:
            return
        finally:
            servers.stop()
    last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-5:])
    raise CrispError(f"The UI stopped. {log} ends:\n{last_lines}")


class _Servers:
    def __init__(self, home: Home, host: str, port: int, token: str, temp_directory: str, output: BinaryIO) -> None:
        self.home, self.host, self.port, self.output = home, host, port, output
        self.token, self.temp_directory = token, temp_directory
        self.offered = _operations_text(home)
        self._take_operations(self.offered)
        self.in_daemon = self._version()
        self._start_webserver()
        self.daemon = self._start(_DAEMON, "run")

    def _take_operations(self, text: bytes) -> None:
        operations = valid_operations(self.home, destinations=True)
        with replacing(dagster_home(self.home) / FILE) as draft:
            draft.write_bytes(text)
        own, self.ui_url = WILDCARD_TO_LOOPBACK.get(self.host, self.host), operations.ui_url or ""
        self.url = f"http://{f'[{own}]' if ':' in own else own}:{self.port}{urlsplit(self.ui_url).path}"

    def format_login_urls(self) -> str:
        urls = dict.fromkeys(filter(None, [self.url, self.ui_url]))
        return " or ".join(f"{url}/?{urlencode({'token': self.token})}" for url in urls)

    def _start_webserver(self) -> None:
        with _listen(self.host, self.port) as listener:
            url_file(self.home).write_text(self.url)
            self.in_webserver, self.served_ui_url = self._version(), self.ui_url
            options = ["--socket-fd", str(listener.fileno()), "--host", self.host, "--ui-url", self.ui_url]
            self.webserver = self._start(_WEBSERVER, *options, pass_fds=(listener.fileno(),))

    def _version(self) -> tuple[str, bytes]:
        return _rules_version(self.home), (dagster_home(self.home) / FILE).read_bytes()

    def _start(self, *command: str, pass_fds: tuple[int, ...] = ()) -> subprocess.Popen[bytes]:
        folder = dagster_home(self.home)
        quiet = ["--log-level", "warning", "--code-server-log-level", "warning"]
        return subprocess.Popen(
            [sys.executable, "-c", _TETHERED, *command, "--workspace", shipped("workspace.yaml"), *quiet],
            env=os.environ
            | {"DAGSTER_HOME": str(folder), "CRISP_PROGRAMME": str(self.home.root), COPY_VARIABLE: str(folder)}
            | {"TMPDIR": self.temp_directory, TOKEN_VARIABLE: self.token},
            pass_fds=pass_fds,
            cwd=folder,  # Python imports from the current folder, where a user's file could hide a library
            stdin=subprocess.PIPE,
            stdout=self.output,
            stderr=self.output,
        )

    def running(self) -> bool:
        return self.webserver.poll() is None and self.daemon.poll() is None

    def follow(self) -> None:
        """Has both servers build the definitions again if what they are built from has changed."""
        with suppress(OSError):  # a file is being saved, or the webserver is still starting: the next call tries again
            if (offered := _operations_text(self.home)) != self.offered:
                try:
                    self._take_operations(offered)
                except UsageError as error:
                    click.echo(f"{error}\nThe UI carries on with the last valid settings.", err=True)
                self.offered = offered
            version = self._version()
            if self.in_daemon != version:
                # It cannot be asked to reload. Runs that it has launched carry on without it.
                _stop(self.daemon)
                self.daemon, self.in_daemon = self._start(_DAEMON, "run"), version
            if self.served_ui_url != self.ui_url:
                _stop(self.webserver)
                self._start_webserver()
                click.echo(f"The UI is moving to {self.format_login_urls()}")
            elif self.in_webserver != version:
                body = json.dumps({"query": "mutation {reloadWorkspace {__typename}}"}).encode()
                headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
                request = urllib.request.Request(f"{self.url}/graphql", body, headers)
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=300).close()
                self.in_webserver = version
                click.echo("The programme has changed, and the UI has reloaded it.")

    def stop(self) -> None:
        _stop(self.webserver, self.daemon)


def _listen(host: str, port: int) -> socket.socket:
    """Bind before the URL is printed, so that the token is never sent to another process that has `port`."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CrispError(f"The UI cannot listen on {host}:{port}. Give another --port or --host. {error}") from None


def _stop(*servers: subprocess.Popen[bytes]) -> None:
    for server in servers:
        server.terminate()
    for server in servers:
        server.wait()
        server.communicate()  # closes its input


_released_hash = cache(content_hash)


def _operations_text(home: Home) -> bytes:
    return b"".join(path.read_bytes() for path in sorted(home.root.glob("operations.y*ml")))


def _rules_version(home: Home) -> str:
    """By content, so that the first run, which releases the rules as they are, reloads nothing."""
    release_id = pointed_release(home)
    return _released_hash(release_folder(home, release_id)) if release_id else content_hash(home.rules_data)


class _Log(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk the servers write hundreds of lines a second, and each would print a traceback."""


@contextmanager
def _logged(log: Path) -> Iterator[BinaryIO]:
    """A pipe to the log. Every process that the servers start inherits it, so its end says that the last has gone."""
    reading, writing = os.pipe()

    def copy() -> None:
        handler = _Log(log, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8")
        with os.fdopen(reading, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                handler.emit(logging.makeLogRecord({"msg": line.rstrip("\n")}))
        with suppress(OSError):
            handler.close()

    copier = threading.Thread(target=copy, daemon=True)
    copier.start()
    try:
        with os.fdopen(writing, "wb") as output:
            yield output
    finally:
        copier.join()
