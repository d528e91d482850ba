"""Mistakes in `rules_data`, collected so that all of them are reported at once."""

from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from typing import NamedTuple

from crisp_assets.errors import UsageError

# Thousands of bad rows against thousands of codes would otherwise spend minutes in difflib.
SUGGESTION_BUDGET = 50_000


class Place(NamedTuple):
    file: str  # within rules_data
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Problem(NamedTuple):
    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class InvalidRules(UsageError):
    """`rules_data` has mistakes. The message gives each on a line of its own."""

    subject = "rules_data"

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: problem.place)
        super().__init__(self.problems)

    def __str__(self) -> str:
        count = len(self.problems)
        return "\n".join([f"{self.subject} has {count} problem{'s' * (count != 1)}:", *map(str, self.problems)])


def nearest(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    folded = {candidate.lower(): candidate for candidate in candidates}
    matches = get_close_matches(name[:200].lower(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def advice(name: str, candidates: Collection[str]) -> str:
    """The sentence that ends a message about an unknown name."""
    if match := nearest(name, candidates):
        return f". Did you mean '{match}'?"
    return f". Use one of: {', '.join(candidates)}" if 0 < len(candidates) <= 20 else ""


def quoted(text: str) -> str:
    return f"'{text}'" if len(text) <= 100 else f"'{text[:100]}…'"


class Problems:
    def __init__(self) -> None:
        self.found: list[Problem] = []
        self._excused: set[tuple[str, str | None]] = set()
        self._budget = SUGGESTION_BUDGET

    def __len__(self) -> int:
        return len(self.found)

    def add(self, place: Place, message: str) -> None:
        # One problem stays on one line, and a user's text sends no control codes to the terminal.
        self.found.append(Problem(place, "".join(c if c.isprintable() else " " for c in message)))

    def parsed[V, T](self, place: Place, label: str, parse: Callable[[V], T], value: V) -> T | None:
        try:
            return parse(value)
        except ValueError as error:
            self.add(place, f"{label}: {error}")
            return None

    def known(self, place: Place, name: str, candidates: Collection[str], what: str) -> bool:
        """Whether `name` is a candidate. If not, reports that it is not `what`, such as "an entity"."""
        if name in candidates:
            return True
        if not self.excused(what, name):
            self._budget -= len(candidates)
            self.add(place, f"{quoted(name)} is not {what}{advice(name, candidates) if self._budget > 0 else ''}")
        return False

    def excuse(self, what: str, name: str | None = None) -> None:
        """A definition (with no name: any of them) was reported as faulty, so each use of it need not be."""
        self._excused.add((what, name))

    def excused(self, what: str, name: str | None = None) -> bool:
        return (what, name) in self._excused or (what, None) in self._excused

    def unique(self, named: Iterable[tuple[str, Place]], what: str) -> None:
        """Names become files and Dagster names, where case and the kind of dash do not tell two apart."""
        seen: dict[str, Place] = {}
        for name, place in named:
            folded = name.lower().replace("-", "_")
            if folded in seen:
                self.add(place, f"the {what} {quoted(name)} is already used at {seen[folded]}")
            seen.setdefault(folded, place)
