"""The types that a model or a feed can give a column."""

import re
from dataclasses import dataclass
from typing import Literal, Self, cast

from crisp_assets.programme.problems import nearest, quoted

type Kind = Literal["text", "integer", "decimal", "double", "boolean", "date", "timestamp"]

_SQL = {
    "text": "VARCHAR",
    "integer": "BIGINT",
    "double": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMPTZ",
}
# What other tools call them, for suggestions.
_ELSEWHERE = {
    **dict.fromkeys(["string", "varchar"], "text"),
    **dict.fromkeys(["int", "bigint"], "integer"),
    **dict.fromkeys(["decimal(18,2)", "numeric(18,2)", "numeric", "number", "money"], "decimal(18,2)"),
    "float": "double",
    "bool": "boolean",
    "datetime": "timestamp",
}


@dataclass(frozen=True)
class DataType:
    kind: Kind
    precision: int = 0
    scale: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        text = text.strip().lower()
        if text in _SQL:
            return cls(cast("Kind", text))
        if match := re.fullmatch(r"decimal\s*\(\s*(\d{1,3})\s*,\s*(\d{1,3})\s*\)", text):
            precision, scale = int(match[1]), int(match[2])
            if 1 <= precision <= 38 and scale <= precision:
                return cls("decimal", precision, scale)
        meant = nearest(text, [*_SQL, *_ELSEWHERE], cutoff=0.7)
        if meant and not text.startswith("decimal"):
            raise ValueError(f"{quoted(text)} is not a type. Did you mean '{_ELSEWHERE.get(meant, meant)}'?")
        raise ValueError(f"{quoted(text)} is not a type. Use {', '.join(_SQL)} or decimal(18,2), with up to 38 digits")

    @property
    def exact(self) -> bool:
        return self.kind in ("integer", "decimal")

    @property
    def numeric(self) -> bool:
        return self.exact or self.kind == "double"

    @property
    def sql(self) -> str:
        return f"DECIMAL({self.precision},{self.scale})" if self.kind == "decimal" else _SQL[self.kind]

    def __str__(self) -> str:
        return self.sql.lower() if self.kind == "decimal" else self.kind


TEXT, INTEGER, BOOLEAN = DataType("text"), DataType("integer"), DataType("boolean")
DATE, TIMESTAMP = DataType("date"), DataType("timestamp")
