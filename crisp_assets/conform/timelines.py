"""From all the claims on a fact to its versions: rectangles of valid and system time that do not overlap.

The result depends on the claims alone, so it is the same in whatever order they were loaded. Most facts' claims
simply follow one another, and are left where they are.
"""

from collections.abc import Callable

from crisp_assets.conform.pending import Pending
from crisp_assets.programme.model import Entity
from crisp_assets.rules.passes import folded
from crisp_assets.silver.statements import RANK
from crisp_assets.span.views import party_key
from crisp_assets.warehouse.sql import Sql, all_of, among, any_of, inline_table, of, repeated_hashes
from crisp_assets.warehouse.storage import AFTER_TIME, BEFORE_TIME, fact_key, packed

_SHAPE = ("fact", "variant", "low", "high", "origin_low", "origin_high", "source_table", "favour", "precedence", *RANK)


def resolve(pending: Pending, entity: Entity, on_ties: Callable[[Contest], None]) -> None:
    """Replaces the entity's pending claims with versions, and lists the ties. `on_ties` may change the claims."""
    engine, table, key = pending.warehouse.engine, pending.table(entity.name, "rows"), fact_key(entity)
    several = pending.create(entity.name, "several", repeated_hashes(table, key))
    contested = engine.temp("contested", _contested(entity, table, several))
    if not engine.count(contested):
        columns = {"_adaptor": "SMALLINT", "_row_id": "BIGINT", "_fact": "VARCHAR", "_open": "BOOLEAN"}
        pending.create(entity.name, "ties", t"FROM {inline_table(columns, [])}")
        return
    is_contested = t"{key} IN (SELECT _fact FROM {contested})"
    contest = Contest(pending, entity, is_contested)
    if engine.count(pending.create(entity.name, "ties", contest.select_ties())):
        on_ties(contest)
    claims, pieces, moments = contest.claims, contest.pieces, contest.moments
    engine.run(t"""
        DELETE FROM {table} WHERE {is_contested};
        INSERT INTO {table} BY NAME
        SELECT {of("claims", list(entity.natives))}, _adaptor, _row_id, _extract_id, _split_index,
            nullif(version.low, {BEFORE_TIME}) AS valid_from, nullif(version.high, {AFTER_TIME}) AS valid_to,
            version.since AS system_from, nullif(version.until, {AFTER_TIME}) AS system_to
        FROM ({_versions(claims, pieces, moments)}) AS version JOIN {claims} AS claims ON claims._number = version.claim
    """)


class Contest:
    """The contested facts' pending claims, compared for each moment and each piece of valid time."""

    def __init__(self, pending: Pending, entity: Entity, is_contested: Sql) -> None:
        self.pending, self.entity, self.is_contested = pending, entity, is_contested
        self.compare_claims()

    def compare_claims(self) -> None:
        engine = self.pending.warehouse.engine
        self.claims = engine.temp("claims", _numbered(self.pending, self.entity, self.is_contested))
        self.ranked = engine.temp("ranked", _ranked(self.pending, self.entity, self.claims))
        stretches = engine.temp("stretches", _stretches(self.ranked))
        self.moments = engine.temp("moments", _moments(stretches))
        self.pieces = engine.temp("pieces", _pieces(stretches, self.moments))

    def select_ties(self) -> Sql:
        """Select the rows behind each tie. It is open if it lasts to the present."""
        return t"""
            SELECT _adaptor, _row_id, {party_key(self.entity)} AS _fact, _open FROM {self.claims} JOIN (
                SELECT _number, bool_or(_tied_to = {AFTER_TIME}) AS _open FROM {self._select_periods()} GROUP BY _number
            ) USING (_number)
        """

    def select_tied_claims(self) -> Sql:
        return t"""
            SELECT {fact_key(self.entity)} AS _fact, _adaptor, _tier, _stated_step, system_from, _tied_from, _tied_to
            FROM {self.claims} JOIN {self._select_periods()} USING (_number)
        """

    def _select_periods(self) -> Sql:
        """Select each claim's `_number` with each period of system time in which it ties."""
        alike = [t"ranked.{c:name} IS NOT DISTINCT FROM tie.{c:name}" for c in _SHAPE]
        return t"""(
            WITH tie AS (
                SELECT DISTINCT {_SHAPE:name}, instant, next_instant
                FROM {self.pieces} SEMI JOIN {_tied(self.pieces)} USING (fact, moment, piece)
                JOIN {self.moments} USING (fact, moment)
                WHERE contends
            )
            SELECT claim AS _number, greatest(since, instant) AS _tied_from, least(until, next_instant) AS _tied_to
            FROM {self.ranked} AS ranked JOIN tie ON {all_of(alike)} AND since < next_instant AND instant < until
        )"""


def _contested(entity: Entity, claims: Sql, several: Sql) -> Sql:
    """The facts with two claims at one system time, or with one that goes on to say what the one before said."""
    key, values = fact_key(entity), packed(list(entity.natives))
    return t"""
        SELECT DISTINCT _fact FROM (
            SELECT {key} AS _fact FROM {claims}
            WHERE hash({key}) IN (FROM {several})
            WINDOW onward AS (PARTITION BY {key} ORDER BY system_from)
            QUALIFY lead(system_from) OVER onward < coalesce(system_to, {AFTER_TIME})
                OR lead({values}) OVER onward IS NOT DISTINCT FROM {values}
        )
    """


def _numbered(pending: Pending, entity: Entity, is_contested: Sql) -> Sql:
    """The claims, with numbers for their fact, their values, and the `_contest` within which they are compared.

    A contest is usually a fact. One key's patches are already cut so that they cannot contend, and comparing each with
    all the others at every moment would cost the square of their number, so each is a contest with its repeats alone.
    """
    key = fact_key(entity)
    values = [*(t"{name:name}" for name in entity.natives), _dialect(pending, entity)]
    return t"""
        WITH numbered AS (
            SELECT *, dense_rank() OVER (ORDER BY {key}) AS _fact_number,
                dense_rank() OVER (fact ORDER BY {values}) AS _variant,
                bool_and(_origin IS NOT NULL) OVER fact AND min(_adaptor) OVER fact = max(_adaptor) OVER fact
                    AND min(_origin.owner) OVER fact = max(_origin.owner) OVER fact AS _cut
            FROM {pending.rows(entity)} WHERE {is_contested}
            WINDOW fact AS (PARTITION BY {key})
        )
        SELECT *, dense_rank() OVER (
            ORDER BY _fact_number, CASE WHEN _cut THEN _variant END, CASE WHEN _cut THEN _origin END
        ) AS _contest
        FROM numbered
    """


def _dialect(pending: Pending, entity: Entity) -> Sql:
    """Where a feed has a map row of its own, the same native from another feed is not the same value."""
    programme, tests = pending.warehouse.programme, []
    for name, column in entity.columns.items():
        own = {
            row.native_value for row in programme.vocabulary if row.scope_feed and row.vocabulary == column.vocabulary
        }
        if column.mapped and own:
            tests.append(
                among(folded(t"{f'{name}_native':name}"), (folded(t"{native}") for native in sorted(filter(None, own))))
            )
    return t"CASE WHEN {any_of(tests)} THEN _feed END"


def _ranked(pending: Pending, entity: Entity, claims: Sql) -> Sql:
    adaptors = pending.warehouse.programme.adaptors(pending.source, entity.name)
    labels = [table.label for table, _ in adaptors]
    listed = inline_table(
        {"_adaptor": "SMALLINT", "source_table": "INTEGER", "precedence": "BIGINT"},
        ((number, labels.index(table.label), adaptor.precedence) for number, (table, adaptor) in enumerate(adaptors)),
    )
    # Of two waived rows, the one that was waived later wins.
    favoured = t"""(
        SELECT row_id AS _row_id, max(event_id) AS _favour FROM crisp_ledger.hold
        WHERE stage = 'tie' AND entity = {entity.name} AND decision = 'load' GROUP BY row_id
    )"""
    # Where all claims on a fact agree, their ranks do not matter, and forgetting them lets their stretches merge.
    disputed = t"min(_variant) OVER (PARTITION BY _contest) <> max(_variant) OVER (PARTITION BY _contest)"
    ranks = [t"CASE WHEN {disputed} THEN {r:name} END AS {r:name}" for r in RANK]
    return t"""
        SELECT _number AS claim, _row_id, _contest AS fact, _variant AS variant,
            coalesce(valid_from, {BEFORE_TIME}) AS low, coalesce(valid_to, {AFTER_TIME}) AS high,
            coalesce(_origin.low, valid_from, {BEFORE_TIME}) AS origin_low,
            coalesce(_origin.high, valid_to, {AFTER_TIME}) AS origin_high,
            system_from AS since, coalesce(system_to, {AFTER_TIME}) AS until,
            adaptor.source_table, coalesce(_favour, 0) AS favour, adaptor.precedence, {ranks}
        FROM (
            SELECT _number, _row_id, _contest, _variant, valid_from, valid_to, _origin, system_from, system_to,
                _adaptor, {RANK:name}
            FROM {claims}
        ) JOIN {listed} AS adaptor USING (_adaptor) LEFT JOIN {favoured} USING (_row_id)
    """


def _stretches(ranked: Sql) -> Sql:
    """Claims that are alike and touch in system time become one, so a party named on many rows costs no more."""
    return t"""
        WITH marked AS (
            SELECT *, coalesce(since > max(until) OVER (
                PARTITION BY {_SHAPE:name} ORDER BY since, _row_id, claim
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ), true) AS opens
            FROM {ranked}
        ),
        numbered AS (
            SELECT *,
                count(*) FILTER (opens) OVER (PARTITION BY {_SHAPE:name} ORDER BY since, _row_id, claim) AS stretch
            FROM marked
        )
        SELECT {_SHAPE:name}, min(claim) FILTER (opens) AS claim, min(_row_id) FILTER (opens) AS _row_id,
            min(since) AS since, max(until) AS until
        FROM numbered GROUP BY {_SHAPE:name}, stretch
    """


def _moments(stretches: Sql) -> Sql:
    """The system times at which anything about a fact changes, numbered."""
    return t"""
        SELECT fact, instant, row_number() OVER onward AS moment,
            coalesce(lead(instant) OVER onward, {AFTER_TIME}) AS next_instant
        FROM (SELECT DISTINCT fact, unnest([since, until]) AS instant FROM {stretches})
        WINDOW onward AS (PARTITION BY fact ORDER BY instant)
    """


def _pieces(stretches: Sql, moments: Sql) -> Sql:
    """For each fact, moment and piece of valid time, the claims on it, and which of them contend to give its value."""
    rank = [t"{r:name} DESC NULLS LAST" for r in RANK]
    return t"""
        WITH believed AS (
            SELECT stretch.*, unnest(range(opening.moment, closing.moment)) AS moment
            FROM {stretches} AS stretch
            JOIN {moments} AS opening ON opening.fact = stretch.fact AND opening.instant = since
            JOIN {moments} AS closing ON closing.fact = stretch.fact AND closing.instant = until
        ),
        edges AS (
            SELECT fact, moment, edge, row_number() OVER along AS piece, lead(edge) OVER along AS next_edge
            FROM (SELECT DISTINCT fact, moment, unnest([low, high]) AS edge FROM believed)
            WINDOW along AS (PARTITION BY fact, moment ORDER BY edge)
        ),
        covering AS (
            SELECT believed.*, unnest(range(opening.piece, closing.piece)) AS piece
            FROM believed
            JOIN edges AS opening
                ON opening.fact = believed.fact AND opening.moment = believed.moment AND opening.edge = low
            JOIN edges AS closing
                ON closing.fact = believed.fact AND closing.moment = believed.moment AND closing.edge = high
        )
        SELECT *,
            rank() OVER (PARTITION BY fact, moment, piece ORDER BY favour DESC, precedence DESC NULLS LAST) = 1
            AND rank() OVER (
                PARTITION BY fact, moment, piece, source_table ORDER BY favour DESC, precedence DESC NULLS LAST, {rank}
            ) = 1 AS contends
        FROM covering JOIN edges USING (fact, moment, piece)
    """


def _tied(pieces: Sql) -> Sql:
    return t"""(
        SELECT fact, moment, piece FROM {pieces} WHERE contends
        GROUP BY fact, moment, piece HAVING min(variant) <> max(variant)
    )"""


def _versions(claims: Sql, pieces: Sql, moments: Sql) -> Sql:
    alike = t"PARTITION BY _fact_number, variant, low, high ORDER BY instant"
    return t"""
        -- At a tie the fact is held: that moment is passed over, and the belief before it stands.
        WITH settled AS (
            SELECT fact, moment, instant, coalesce(lead(instant) OVER onward, {AFTER_TIME}) AS next_instant
            FROM {moments} ANTI JOIN {_tied(pieces)} USING (fact, moment)
            WINDOW onward AS (PARTITION BY fact ORDER BY instant)
        ),
        -- Of the claims that agree with the winner, the earliest period gives the shape, so agreeing cuts nothing.
        won AS (
            SELECT * FROM (
                FROM {pieces} QUALIFY variant = min(variant) FILTER (contends) OVER (PARTITION BY fact, moment, piece)
            )
            QUALIFY row_number() OVER (
                PARTITION BY fact, moment, piece ORDER BY origin_low, origin_high DESC, contends DESC, _row_id, claim
            ) = 1
        ),
        periods AS (
            SELECT fact, moment, variant, min(edge) AS low, max(next_edge) AS high, arg_min(claim, piece) AS claim
            FROM (
                SELECT *, piece - row_number() OVER (
                    PARTITION BY fact, moment, variant, origin_low, origin_high ORDER BY piece) AS run
                FROM won
            )
            GROUP BY fact, moment, variant, origin_low, origin_high, run
        ),
        marked AS (
            SELECT _fact_number, variant, low, high, claim, instant, next_instant,
                instant IS DISTINCT FROM lag(next_instant) OVER ({alike}) AS opens
            FROM periods JOIN settled USING (fact, moment)
            JOIN (SELECT _number, _fact_number FROM {claims}) ON _number = claim
        )
        SELECT low, high, min(instant) AS since, max(next_instant) AS until, arg_min(claim, instant) AS claim
        FROM (SELECT *, count(*) FILTER (opens) OVER ({alike}) AS run FROM marked)
        GROUP BY _fact_number, variant, low, high, run
    """
