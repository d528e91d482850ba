"""Escaping of text from sources, such as file names and keys, so that terminals and chat services show it literally."""

import re

# C0 and C1 controls except tab and line ends; bidirectional overrides; and the surrogates of undecodable bytes.
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"
)
# The start of a mention, a tag, a Markdown link or image, a character reference or a URL.
_CHAT_MARKUP = re.compile(r"[@<](?=\S)|\](?=[(\[:])|&(?=#?\w+;)|:(?=//)|www(?=\.)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "\u200b"


def escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_chat_markup(text: str) -> str:
    """Insert a zero-width space into each piece of markup. The services share no escape syntax."""
    return _CHAT_MARKUP.sub(lambda match: match[0] + _ZERO_WIDTH_SPACE, text)
