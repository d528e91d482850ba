"""Escaping of line ends, so that a file name or another value cannot add a line to a message."""

import re

_LINE_END = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # those of `str.splitlines`


def escape_line_ends(line: str) -> str:
    return _LINE_END.sub(lambda match: ascii(match[0])[1:-1], line)
