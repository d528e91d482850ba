import csv
import io
from collections import defaultdict

import pytest

from tests.identity.labelled import programme


class Book:
    """One source's parties, each given as `key="value|value"` in the order of the rule's columns."""

    def __init__(self, project, compare, identifiers=()):
        self.project, self.day, self.columns = programme(project, compare, identifiers), 0, [*compare, *identifiers]

    def load(self, **parties):
        self.day += 1
        width = len(self.columns)
        rows = [[key, *(values + "|" * width).split("|")[:width]] for key, values in parties.items()]
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows([["id", *self.columns], *rows])
        self.project.land(f"book/party_2025-01-{self.day:02}.csv", text.getvalue())
        self.project.load()
        return self.linked()

    def ids(self):
        return dict(self.project.sql("SELECT id, identity_id FROM span.party"))

    def linked(self):
        groups = defaultdict(list)
        for key, identity in sorted(self.ids().items()):
            assert identity is not None
            groups[identity].append(key)
        return sorted(" ".join(keys) for keys in groups.values() if len(keys) > 1)

    def doubtful(self):
        return sorted(f"{row['left_key']} {row['right_key']}" for row in self.project.json("identity", "review"))

    def decide(self, *decisions):
        """Each as `a same b`."""
        rows = [f"party,SRC,{left},SRC,{right},{word}" for left, word, right in map(str.split, decisions)]
        header = "entity,left_source,left_key,right_source,right_key,decision"
        self.project.write("rules_data/identity_decision.csv", "\n".join([header, *rows, ""]))
        return self

    def release(self):
        self.project.crisp("rules", "release", "--yes")
        return self.linked()

    def explain(self, *arguments):
        return self.project.crisp("identity", "explain", "party", *arguments).out


@pytest.fixture
def book(project):
    return lambda compare, identifiers=(): Book(project, compare, identifiers)


@pytest.fixture
def companies(book):
    return book({"name": "organisation_name", "street": "address"}, ["reg"])


@pytest.fixture
def people(book):
    kinds = {"given": "given_name", "family": "family_name", "born": "date", "street": "address", "zip": "postcode"}
    return book(kinds)
