"""A small programme of two sources that the tests of releases and audit share."""

MODEL = """
    entities:
      txn:
        key: [id]
        immutability: {mode}
        columns:
          id: text
          book: text
          kind: {{vocabulary: KIND}}
          amount: decimal(9,2)
          signed: {{rule: FINANCIAL_SIGN, of: amount}}
"""
FEED = """
    tables:
      txn:
        files: txn_*.csv
        extract: {extract}
        key: [id]
        types: {{amount: "decimal(9,2)"}}
        conform:
          - entity: txn
            columns: {{id: id, book: book, kind: kind, amount: amount}}
"""
VOCABULARY = "CATALOGUE,KIND,,PREMIUM CATALOGUE,KIND,,CLAIM MAP,KIND,P,PREMIUM MAP,KIND,C,CLAIM MAP,KIND,R,CLAIM"
SIGNS = """
    rule_id,entity,target,kind,outcome
    IN,txn,signed,PREMIUM,1
    OUT,txn,signed,CLAIM,-1
"""


def books(project, mode="interval_close"):
    """Source A sends snapshots and source B upserts."""
    feeds = {"a": FEED.format(extract="snapshot"), "b": FEED.format(extract="upsert")}
    sources = {"a": "A", "b": "B"}
    project.rules(MODEL.format(mode=mode), feeds, sources=sources, vocabulary=VOCABULARY, financial_sign_rule=SIGNS)
    project.write("rules_data/marts/net.sql", "SELECT book, sum(signed) AS net, count(*) AS n FROM span.txn GROUP BY 1")
    return project


def send(project, feed, day, *rows):
    project.land(f"{feed}/txn_2025-{day}.csv", "\n".join(["id,book,kind,amount,note", *rows, ""]))


def loaded_books(project, mode="interval_close"):
    books(project, mode)
    send(project, "a", "01-31", "1,x,P,100,one", "2,x,R,10,two", "3,y,C,5,three")
    send(project, "a", "02-28", "1,x,P,100,one", "2,x,R,20,two", "3,y,C,5,three")
    send(project, "b", "01-31", "9,y,R,7,nine")
    project.load()
    return project
