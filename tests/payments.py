"""A programme of one table of payments, whose settings each test chooses."""

MONEY = '"decimal(18,2)"'
MODEL = f"entities:\n  pay:\n    key: [id]\n    columns: {{id: text, amount: {MONEY}}}\n"
KEYLESS = {"key": None, "columns": "{id: _row_key, amount: amount}"}


def feed(columns="{id: id, amount: amount}", adaptor="", **settings):
    settings = {"files": "pay*", "extract": "snapshot", "key": "[id]", "types": f"{{amount: {MONEY}}}"} | settings
    lines = "".join(f"    {key}: {value}\n" for key, value in settings.items() if value)
    return f"tables:\n  pay:\n{lines}    conform: [{{entity: pay, columns: {columns}{adaptor and ', ' + adaptor}}}]\n"


def send(project, day, text):
    project.land(f"f/pay_2025-{day}.csv", "\n".join([*text.split(), ""]))
    project.load()


def mart(project, sql="SELECT sum(amount) AS total FROM span.pay"):
    project.write("rules_data/marts/m.sql", sql)


def release(project, text=None, model=None, status=0):
    if text:
        project.write("rules_data/feeds/f.yaml", text)
    if model:
        project.write("rules_data/model.yaml", model)
    return project.crisp("rules", "release", "--yes", status=status)


def amounts(project, *options):
    return sorted(amount for (amount,) in project.rows("pay", "amount", *options))
