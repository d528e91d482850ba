"""Telling people what has changed: one message for each subject, kept until every destination has taken it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from crisp_assets.errors import UsageError
from crisp_assets.operations.board import RUN, Board, Message, Problem, Subject, board_of, read_board, save_board
from crisp_assets.operations.delivery import deliver_alerts
from crisp_assets.programme.operations import Operations, read_operations
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.instance import served_url

type Say = Callable[[str], None]


@dataclass
class Findings:
    """What a run learnt about one subject. It says nothing of the checks that it did not reach."""

    problems: dict[str, Problem] = field(default_factory=dict)
    passed: set[str] = field(default_factory=set)
    steps_done: set[str] = field(default_factory=set)
    all_checks: bool = False  # so a problem that it does not name is over, as when its check was removed
    all_steps: bool = False

    def after(self, before: Mapping[str, Problem]) -> dict[str, Problem]:
        def over(name: str, problem: Problem) -> bool:
            if name == RUN:
                return self.all_steps or problem.step in self.steps_done
            return self.all_checks or name in self.passed

        return {name: problem for name, problem in before.items() if not over(name, problem)} | self.problems


def record(
    home: Home,
    found: Mapping[str, Findings],
    run_id: str | None,
    say: Say,
    tell: bool = True,
    deadline: float = math.inf,
) -> None:
    """Without `tell`, a later call must do the telling. It never raises for a destination or a full disk.

    Alerts that are not sent by `deadline`, on the monotonic clock, stay in the outbox.
    """
    with board_of(home) as board:
        for name, findings in found.items():
            subject = board.subjects.setdefault(name, Subject())
            if (now_open := findings.after(subject.open)) != subject.open:
                subject.open, subject.run_id = now_open, run_id
        board.subjects = {name: s for name, s in board.subjects.items() if s.open or s.told}
        if (save_board(home, board) and not tell) or not (board.subjects or board.outbox):
            return
        try:
            operations = read_operations(home.root)
        except UsageError as error:
            say(f"Alerts wait until this is put right. {error}")
            return
        if not operations.alerts:
            return
        _compose(home, board, operations)
        unsaved_outbox = [] if save_board(home, board) else board.outbox
    if board.outbox:
        deliver_alerts(home, operations.alerts, say, deadline, unsaved_outbox)


def undelivered(home: Home) -> list[str]:
    outbox = read_board(home).outbox
    counts = {name: sum(name not in m.sent_to for m in outbox) for name in read_operations(home.root).alerts}
    return [
        f"{count:,} {'alert has' if count == 1 else 'alerts have'} not reached {name}. `crisp alerts test` says why."
        for name, count in counts.items()
        if count
    ]


def ui_url(home: Home, operations: Operations) -> str:
    return operations.ui_url or served_url(home)


def _compose(home: Home, board: Board, operations: Operations) -> None:
    for name, subject in board.subjects.items():
        new = [
            n for n, p in subject.open.items() if n not in subject.told or subject.told[n].fingerprint != p.fingerprint
        ]
        over = [n for n in subject.told if n not in subject.open]
        if not new and not over:
            continue
        parts = [f"{'The run failed' if n == RUN else f'{n} failed'}:\n{subject.open[n].text}" for n in new]
        for heading, names in (("Recovered", over), ("Still open", [n for n in subject.open if n not in new])):
            parts += [f"{heading}: {', '.join(names)}"] if names else []
        link = ui_url(home, operations) + (f"/runs/{subject.run_id}" if subject.run_id else "")
        footer = f"Seen at {ledger.now():%Y-%m-%d %H:%M} UTC: {link}"
        what = f"{', '.join(new)} failed" if new else f"{', '.join(over)} recovered" if subject.open else "recovered"
        title = f"[{home.root.name}] {name}: {what}"
        board.outbox.append(Message(title[:200], "\n\n".join(parts), "failure" if new else "success", footer))
        subject.told = dict(subject.open)
