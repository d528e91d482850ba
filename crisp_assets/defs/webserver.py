"""Dagster's webserver behind `AccessControl`, as `crisp ui` starts it. Dagster's own command takes no middleware."""

import os
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import click
import dagster as dg
import uvicorn
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget
from dagster._utils.interrupts import setup_interrupt_handlers
from dagster._utils.log import configure_loggers
from dagster_webserver import cli as defaults
from dagster_webserver.app import create_app_from_workspace_process_context

from crisp_assets.operations.access import TOKEN_VARIABLE, AccessControl

POLL_INTERVAL_MILLISECONDS = 2000


@click.command()
@click.option("--socket-fd", type=int, required=True, help="The inherited listening socket.")
@click.option("--host", required=True, help="The host that the socket is bound to.")
@click.option("--ui-url", required=True, help="`ui_url` of operations.yaml, or an empty string.")
@click.option("--workspace", required=True)
@click.option("--log-level", required=True)
@click.option("--code-server-log-level", required=True)
def run_webserver(
    socket_fd: int, host: str, ui_url: str, workspace: str, log_level: str, code_server_log_level: str
) -> None:
    listener = socket.socket(fileno=socket_fd)
    listener.set_inheritable(False)
    token = os.environ.pop(TOKEN_VARIABLE)
    configure_loggers(log_level="INFO")
    setup_interrupt_handlers()
    with suppress(KeyboardInterrupt), dg.DagsterInstance.get() as instance:
        instance.optimize_for_webserver(
            defaults.DEFAULT_DB_STATEMENT_TIMEOUT, defaults.DEFAULT_POOL_RECYCLE, defaults.DEFAULT_POOL_MAX_OVERFLOW
        )
        with WorkspaceProcessContext(
            instance, WorkspaceFileTarget([workspace]), dg.__version__, code_server_log_level=code_server_log_level
        ) as context:
            app = create_app_from_workspace_process_context(context, urlsplit(ui_url).path, POLL_INTERVAL_MILLISECONDS)
            protected_app = AccessControl(app, token, host, listener.getsockname()[1], ui_url or None)
            uvicorn.Server(uvicorn.Config(protected_app, log_level=log_level)).run([listener])


if __name__ == "__main__":
    run_webserver()
