"""Sending a message to one of the destinations in operations.yaml, through Apprise."""

import re
from typing import TYPE_CHECKING

from crisp_assets.errors import CrispError
from crisp_assets.operations.board import Message
from crisp_assets.operations.escaping import escape_chat_markup, escape_control_characters
from crisp_assets.programme import variables

if TYPE_CHECKING:
    from apprise import Apprise

SEND_TIMEOUT_SECONDS = 30  # for one message to one destination
MAX_LINE_LENGTH = 1000
# Bounds on the service's limit as Apprise states it. Some of its figures are far below what the service accepts.
MIN_MESSAGE_LENGTH, MAX_MESSAGE_LENGTH = 2000, 16_000
_SERVICES_WITHOUT_MARKUP = ("NotifyEmail", "NotifyJSON", "NotifyXML", "NotifyForm")


class Undelivered(CrispError):
    """The reason never quotes the URL, which may hold a secret."""


class Unset(Undelivered):
    pass


def _expanded(url: str) -> str:
    if name := variables.first_unset(url):
        raise Unset(f"the environment variable {name} is not set")
    return variables.expanded(url)


def service(url: str) -> Apprise:
    import apprise  # slow, and most runs have nothing to say

    expanded = _expanded(url)
    if re.search(r"[\s,;]\w+://", expanded):  # Apprise would read the second as part of the first one's path
        raise Undelivered("it has several URLs. Give each a name and a line of its own")
    # With no image, a message makes nobody's client fetch anything from a third party.
    asset = apprise.AppriseAsset(app_id="crisp", app_desc="crisp", image_url_mask="", image_url_logo="")
    if (plugin := apprise.Apprise.instantiate(expanded, asset)) is None:
        plain = " For a webhook that takes plain JSON, write jsons:// in place of https://."
        advice = plain if expanded.startswith("http") else " E-mail is mailtos://user:${PASSWORD}@host?to=address."
        raise Undelivered(f"it is not a URL that Apprise can use.{advice}".removesuffix("."))
    return apprise.Apprise(plugin, asset=asset)


def send(url: str, message: Message, timeout: float = SEND_TIMEOUT_SECONDS) -> None:
    """Send `message` to `url`, escaped and truncated for that service. Raise Undelivered if it is not accepted."""
    notifier = service(url)
    (plugin,) = notifier
    title, body = map(escape_control_characters, (message.title, message.body))
    if type(plugin).__name__ not in _SERVICES_WITHOUT_MARKUP:
        title, body = escape_chat_markup(title), escape_chat_markup(body)
    max_length = min(max(plugin.body_maxlen, MIN_MESSAGE_LENGTH), MAX_MESSAGE_LENGTH)
    body = "\n".join(_truncate_middle(line, MAX_LINE_LENGTH) for line in body.split("\n"))
    body = _truncate_middle(body, max_length - len(f"{title}\r\n\n\n{message.footer}"))
    body = f"{body}\n\n{message.footer}".rstrip()
    if not (result := notifier.notify(body, title, message.kind, body_format="text", timeout=timeout)):
        reason = next((entry.message for entry in result.logs()), "it did not answer in time")
        reason = variables.without_secrets(reason.replace(_expanded(url), "…"), url)
        raise Undelivered(reason.removesuffix("."))


def _truncate_middle(text: str, max_length: int) -> str:
    """Keep the end of `text` too, where an alert has the next step."""
    if len(text) <= max_length:
        return text
    tail_length = max_length // 4
    return f"{text[: max_length - tail_length - 3]} … {text[len(text) - tail_length :]}"
