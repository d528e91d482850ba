"""`${NAME}` in a URL of operations.yaml, which keeps secrets out of that file."""

import os
import re
from urllib.parse import quote

VARIABLE = re.compile(r"\$\{(\w+)\}")


def first_unset(url: str) -> str | None:
    return next((name for name in VARIABLE.findall(url) if not os.environ.get(name, "").strip()), None)


def expanded(url: str) -> str:
    if whole := VARIABLE.fullmatch(url.strip()):
        return os.environ[whole[1]].strip()
    return VARIABLE.sub(lambda match: quote(os.environ[match[1]], safe=""), url.strip())


def without_secrets(text: str, url: str) -> str:
    for name in VARIABLE.findall(url):
        if secret := os.environ.get(name, "").strip():
            text = text.replace(secret, "…")
    return text
