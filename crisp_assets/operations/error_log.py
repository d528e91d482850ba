"""The log of errors whose messages may quote personal data, and so are kept out of Dagster's events and alerts."""

import traceback
from contextlib import suppress

from crisp_assets.operations.escaping import escape_control_characters
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.locks import turn

ERROR_LOG = "last_error.txt"
MAX_LOG_BYTES = 10 << 20


def log_error(home: Home, error: BaseException, run_label: str) -> None:
    """Append the traceback of `error` under the time and `run_label`. A log past MAX_LOG_BYTES is rotated first."""
    path = home.warehouse / ERROR_LOG
    entry = f"--- {ledger.now():%Y-%m-%d %H:%M:%S} UTC, {run_label}\n{''.join(traceback.format_exception(error))}\n"
    with suppress(OSError), turn(home, "error_log", say=lambda _: None):
        if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
            path.replace(path.with_name(f"{ERROR_LOG}.1"))
        with path.open("a", encoding="utf-8") as log:
            log.write(escape_control_characters(entry))
