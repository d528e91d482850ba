"""Dividing a group of linked parties that cannot all be one."""

from collections import defaultdict
from itertools import combinations, groupby
from typing import NamedTuple

# The kinds of evidence, strongest first. A mark forbids links of its own kind and of weaker ones.
DECIDED, IDENTIFIED, SCORED = range(3)
_FAR_LARGER = 9  # the same odds that a match needs
_MOST_RIVALS = 100  # a link among more clusters than this chooses none, and pairing them takes time by the square


class Link(NamedTuple):
    kind: int
    rank: float
    members: list[int]


class Mark(NamedTuple):
    party: int
    kind: int
    name: str
    value: str


class _Clusters:
    def __init__(self, marks: list[Mark]) -> None:
        self.parent: dict[int, int] = {}
        self.size: dict[int, int] = defaultdict(lambda: 1)
        self.marks: dict[int, dict[tuple[int, str], frozenset[str]]] = defaultdict(dict)
        for party, kind, name, value in marks:
            self.marks[party][kind, name] = frozenset([value])

    def root(self, party: int) -> int:
        while (parent := self.parent.get(party, party)) != party:
            self.parent[party] = self.parent.get(parent, parent)
            party = parent
        return party

    def conflict(self, one: int, other: int, kind: int) -> bool:
        fewer, more = sorted((self.marks[self.root(one)], self.marks[self.root(other)]), key=len)
        return any(key[0] <= kind and key in more and values.isdisjoint(more[key]) for key, values in fewer.items())

    def undisputed(self, roots: set[int], kind: int) -> set[int]:
        """Those of a party's candidates that have no rival. In scores, one far larger than its rivals has none."""

        def stands(root: int) -> bool:
            rivals = sum(self.size[other] for other in roots if other != root and self.conflict(root, other, kind))
            return not rivals or (kind == SCORED and self.size[root] >= _FAR_LARGER * rivals)

        return set(filter(stands, roots))

    def join(self, one: int, other: int) -> None:
        kept, gone = sorted((self.root(one), self.root(other)))
        if kept != gone:
            self.parent[gone] = kept
            self.size[kept] += self.size[gone]
            for key, values in self.marks.pop(gone, {}).items():
                self.marks[kept][key] = values | self.marks[kept].get(key, values)

    def join_alike(self, link: Link) -> None:
        """Members with the same marks are one, whatever other parties claim."""
        first: dict[object, int] = {}
        for root in {self.root(party) for party in link.members}:
            marks = frozenset(item for item in self.marks[root].items() if item[0][0] <= link.kind)
            self.join(first.setdefault(marks, root), root)


def settle(links: list[Link], marks: list[Mark]) -> dict[int, int]:
    """Each party's cluster. Links come strongest first. A party drawn equally to two that conflict joins neither."""
    clusters = _Clusters(marks)
    for (kind, _), equals in groupby(links, lambda link: link[:2]):
        tier = list(equals)
        for link in tier:
            clusters.join_alike(link)
        neighbours: dict[int, set[int]] = defaultdict(set)
        for link in tier:
            roots = {clusters.root(party) for party in link.members}
            for one, other in combinations(roots if len(roots) <= _MOST_RIVALS else (), 2):
                if not clusters.conflict(one, other, kind):
                    neighbours[one].add(other)
                    neighbours[other].add(one)
        chosen = {root: clusters.undisputed(others, kind) for root, others in neighbours.items()}
        for root in sorted(chosen):
            for other in sorted(chosen[root]):
                if root in chosen[other] and not clusters.conflict(root, other, kind):
                    clusters.join(root, other)
    return {party: clusters.root(party) for link in links for party in link.members}
