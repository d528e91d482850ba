-- All money, with its claim, its policy and its rate, for the other marts to add up. Money in is positive.
-- One row for each movement, and one for each change in a reserve, whose movement_type is RESERVE_CHANGE.
-- Money whose claim or policy term has not arrived is kept, without their columns.
-- An unmapped currency keeps its native.
-- amount_reporting is at the rate of the business date, and is null without one. For a reserve change, revalued_on is
-- then the day of the next balance that has a rate: from that day, a total needs no amount_reporting for this row.
-- --valid-at leaves out what was booked after that day.
-- keys: source_system, entry_id, movement_type, currency
-- measures: amount, amount_reporting
-- per: currency
WITH entries AS (
    SELECT
        source_system, movement_id AS entry_id, movement_type, stage, policy_source, policy_id, claim_id, booked_on,
        due_on, earns_from, earns_through, currency, currency_native, needs_rate, signed_amount AS amount,
        in_gwp, in_debt, in_claims
    FROM span.money_movement
    UNION ALL BY NAME
    SELECT
        source_system, reserve_id AS entry_id, 'RESERVE_CHANGE' AS movement_type, claim_id, set_on AS booked_on,
        currency, currency_native, needs_rate, -balance AS amount, false AS in_gwp, false AS in_debt, true AS in_claims,
        coalesce(reserve_type, reserve_type_native) AS reserve_type, set_at, system_from
    FROM span.reserve
    WHERE balance IS NOT NULL
),
-- Where rates overlap, the one that starts last applies.
rates AS (
    SELECT days.currency, booked_on, first(rate ORDER BY first_day DESC, system_from DESC, source_system) AS rate
    FROM (SELECT DISTINCT currency, booked_on FROM entries WHERE needs_rate) AS days
    JOIN span.exchange_rate_timeline AS quoted
        ON quoted.currency = days.currency AND booked_on BETWEEN first_day AND last_day AND rate > 0
    GROUP BY days.currency, booked_on
),
converted AS (
    SELECT
        entries.* REPLACE (coalesce(entries.currency, upper(trim(currency_native))) AS currency),
        CASE WHEN NOT needs_rate THEN 1 ELSE rate END AS rate_used,
        -- Zero needs no rate.
        CAST(CAST(amount AS DECIMAL(28,4)) * CASE WHEN amount = 0 THEN 1 ELSE rate_used END AS DECIMAL(20,2))
            AS amount_reporting
    FROM entries LEFT JOIN rates USING (currency, booked_on)
    WHERE coalesce(booked_on <= (SELECT span.day_of(valid_at) FROM span.as_of), true)
),
-- Each balance less the one before, so that a reserve's rows add up to its latest balance. In the reporting currency,
-- the one before is the last that had a rate.
changes AS (
    SELECT *, CAST(NULL AS DATE) AS revalued_on FROM converted WHERE movement_type IS DISTINCT FROM 'RESERVE_CHANGE'
    UNION ALL
    SELECT
        * EXCLUDE (balance_no) REPLACE (
            amount - lag(amount, 1, 0) OVER (reserve ORDER BY balance_no) AS amount,
            amount_reporting - lag(amount_reporting, 1, 0) OVER (
                PARTITION BY source_system, coalesce(claim_id, entry_id), reserve_type, currency,
                    amount_reporting IS NULL
                ORDER BY balance_no
            ) AS amount_reporting
        ),
        CASE WHEN balances.amount_reporting IS NULL THEN
            min(CASE WHEN balances.amount_reporting IS NOT NULL THEN booked_on END)
                OVER (reserve ORDER BY balance_no DESC)
        END
    FROM (
        SELECT
            *,
            row_number() OVER (
                PARTITION BY source_system, coalesce(claim_id, entry_id), reserve_type, currency
                ORDER BY booked_on NULLS FIRST, set_at NULLS FIRST, system_from, entry_id
            ) AS balance_no
        FROM converted WHERE movement_type = 'RESERVE_CHANGE'
    ) AS balances
    WINDOW reserve AS (PARTITION BY source_system, coalesce(claim_id, entry_id), reserve_type, currency)
),
placed AS (
    SELECT
        money.* REPLACE (
            coalesce(claim.policy_id, money.policy_id) AS policy_id,
            coalesce(
                CASE WHEN claim.policy_id IS NOT NULL THEN claim.policy_source ELSE money.policy_source END,
                money.source_system
            ) AS policy_source
        ),
        claim.loss_date,
        coalesce(claim.loss_date, money.earns_from, money.booked_on, DATE '9999-12-31') AS term_day
    FROM changes AS money
    LEFT JOIN (
        SELECT * FROM span.claim_timeline
        QUALIFY row_number() OVER (PARTITION BY source_system, claim_id ORDER BY valid_from DESC) = 1
    ) AS claim ON claim.source_system = money.source_system AND claim.claim_id = money.claim_id
)
SELECT
    placed.source_system, entry_id, movement_type, stage, policy_source, placed.policy_id, inception, line_of_business,
    claim_id, loss_date, booked_on, due_on, earns_from, earns_through, in_gwp, in_debt, in_claims,
    currency, amount, rate_used AS rate, amount_reporting, revalued_on
FROM placed
LEFT JOIN policy_terms AS term
    ON term.source_system = placed.policy_source AND term.policy_id = placed.policy_id
    AND term_day >= coalesce(days_from, DATE '-infinity') AND term_day < coalesce(days_until, DATE 'infinity')
    -- A loss or a period of cover that is wholly outside this term belongs to one that has not arrived. A return may
    -- be for the days after a cancellation.
    AND coalesce(coalesce(loss_date, greatest(earns_from, earns_through)) >= inception, true)
    AND coalesce(
        coalesce(loss_date, least(earns_from, earns_through)) <= expiry OR movement_type = 'RETURN_PREMIUM', true
    )
