"""Sail's local cluster, in a process of its own that ends with the one that started it, however that ends."""

import os
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from crisp_assets.errors import CrispError, UsageError, format_install_advice


@dataclass
class LocalCluster:
    process: subprocess.Popen[str]
    remote: str

    def close(self) -> None:
        self.process.communicate()


def start(folder: Path) -> LocalCluster:
    """It listens on loopback, and keeps its log and what it spills in this folder."""
    if not find_spec("pysail"):
        raise UsageError(f"`remote: local-cluster` needs Sail. {format_install_advice('sail')}.")
    settings = {
        "SAIL_MODE": "local-cluster",
        "SAIL_CLUSTER__WORKER_INITIAL_COUNT": "2",
        "SAIL_CLUSTER__WORKER_TASK_SLOTS": "64",
        "SAIL_CLUSTER__TASK_MAX_ATTEMPTS": "1",
        "RUST_LOG": "warn",
    }
    log = folder / "sail.log"
    with log.open("a") as errors:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env=settings | dict(os.environ) | {"TMPDIR": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,  # Ctrl-C is for the client, which then tidies up
        )
    assert process.stdout is not None
    if not (port := process.stdout.readline().strip()):
        process.communicate()
        raise CrispError(f"Sail's local cluster did not start: {log.read_text().strip().rpartition('\n')[2]}")
    return LocalCluster(process, f"sc://127.0.0.1:{port}")


def _serve() -> None:
    from pysail.spark import SparkConnectServer

    server = SparkConnectServer()
    server.start()
    assert server.listening_address is not None
    print(server.listening_address[1], flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads that pipe again
    sys.stdin.read()
    os._exit(0)  # `stop` would wait for the jobs of a client that is gone


if __name__ == "__main__":
    _serve()
