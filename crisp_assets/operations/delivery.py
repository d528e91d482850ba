"""Delivery of the alerts in the outbox, in order, to each destination."""

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from crisp_assets.operations.board import Message, board_of, read_board, save_board
from crisp_assets.operations.destinations import SEND_TIMEOUT_SECONDS, Undelivered, send
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.locks import Busy, turn

# A destination that hangs would otherwise delay each source of a run in turn.
SLOW_FAILURE_SECONDS, BACKOFF_SECONDS = 3, 120
_retry_times: dict[str, float] = {}  # by URL, on the monotonic clock

# HTTP statuses, as Apprise logs them, that do not depend on the message.
_TRANSIENT_STATUS = re.compile(r"error=(?:408|429|502|503|504)\b")
_REJECTED_BODY = "This destination rejected the full text of an alert. Run crisp status to see the open problems."


def deliver_alerts(
    home: Home,
    destinations: Mapping[str, str],
    warn: Callable[[str], None],
    deadline: float = math.inf,
    unsaved_outbox: Sequence[Message] = (),
) -> None:
    """Send the stored outbox, or `unsaved_outbox` if the disk is full, until `deadline` on the monotonic clock.

    With a finite `deadline`, return at once if another process is delivering. The board is not locked during a send.
    """
    with suppress(Busy), turn(home, "delivery", say=(lambda _: None) if deadline == math.inf else None):
        outbox = unsaved_outbox or read_board(home).outbox
        for index, (name, url) in enumerate(destinations.items()):
            # An equal share of the remaining time, so that a destination that hangs starves no other.
            own_deadline = (now := time.monotonic()) + (deadline - now) / (len(destinations) - index)
            pending = [message for message in outbox if name not in message.sent_to]
            for sent_count, message in enumerate(pending):
                if not _retry_times.get(url, 0) <= time.monotonic() < own_deadline:
                    break
                try:
                    rejection = _send_with_fallback(url, message, own_deadline)
                except Undelivered as error:
                    warn(f"Alerts to {name} are kept for later ({len(pending) - sent_count} waiting): {error}.")
                    break  # so that a recovery never overtakes its failure
                if rejection:
                    warn(f"{name} rejected the alert '{message.title}', and was sent a short form: {rejection}.")
                _mark_sent(home, message, name)
        with board_of(home) as board:
            board.outbox = [message for message in board.outbox if not destinations.keys() <= set(message.sent_to)]
            save_board(home, board)


def _send_with_fallback(url: str, message: Message, deadline: float) -> Undelivered | None:
    """Send `message`, else its title and link, else a fixed notice. Return the error that forced a shorter form.

    Services report a rejected message and an outage alike, so only the failure of all three is taken as an outage.
    """
    notice = Message("crisp has an alert", _REJECTED_BODY, message.kind)
    errors: list[Undelivered] = []
    for form in (message, replace(message, body=_REJECTED_BODY), notice):
        start_time = time.monotonic()
        try:
            send(url, form, min(SEND_TIMEOUT_SECONDS, max(deadline - start_time, SLOW_FAILURE_SECONDS)))
        except Undelivered as error:
            errors.append(error)
            if is_slow := time.monotonic() > start_time + SLOW_FAILURE_SECONDS:
                _retry_times[url] = time.monotonic() + BACKOFF_SECONDS
            if is_slow or time.monotonic() >= deadline or _TRANSIENT_STATUS.search(str(error)):
                break
        else:
            return errors[0] if errors else None
    raise errors[0]


def _mark_sent(home: Home, message: Message, destination_name: str) -> None:
    with board_of(home) as board:
        for stored in board.outbox:
            if stored == message and destination_name not in stored.sent_to:
                stored.sent_to.append(destination_name)
                save_board(home, board)
                return
