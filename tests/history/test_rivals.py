"""One fact from several rows, tables or feeds."""

import pytest

from tests.harness import Project
from tests.history.cases import feed, open_holds, versions

MODEL = """
entities:
  fact: {key: [id], columns: {id: text, value: text}}
  ranked: {key: [id], columns: {id: text, value: text}}
"""


def table(precedence):
    ranked = f"}}, {{entity: ranked, columns: {{id: id, value: value}}, precedence: {precedence}"
    return feed("extract: upsert, key: line, deleted: value IS NULL", ranked)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("rivals")).rules(MODEL, {"high": table(2), "low": table(1)})
    project.land("low/t_2025-01-01.csv", "line,id,value\n1,pair,A\n2,pair,A\n3,later,A\n4,feeds,A\n5,agreed,A\n")
    project.load()
    project.land("low/t_2025-02-01.csv", "line,id,value\n1,pair,\n6,later,B\n")
    project.land("low/t_2025-03-01.csv", "line,id,value\n2,pair,\n6,later,\n4,feeds,C\n")
    project.land("high/t_2025-02-01.csv", "line,id,value\n1,feeds,B\n2,agreed,A\n")
    project.load()
    return project


def test_a_fact_stands_while_any_of_its_rows_does(story):
    assert versions(story, "pair") == [("A", "01-01", "03-01")]


def test_the_later_of_two_rows_wins_while_it_stands(story):
    assert versions(story, "later") == [("A", "01-01", "02-01"), ("B", "02-01", "03-01"), ("A", "03-01", None)]


def test_feeds_that_agree_make_one_assertion(story):
    assert versions(story, "agreed") == [("A", "01-01", None)]


def test_the_higher_precedence_wins_even_over_a_later_statement(story):
    assert versions(story, "feeds", entity="ranked") == [("A", "01-01", "02-01"), ("B", "02-01", None)]


def test_without_precedence_a_disagreement_holds_the_fact(story):
    assert versions(story, "feeds") == [("A", "01-01", None)]
    assert open_holds(story) == [("ROWS_DISAGREE", "feeds")] * 2
