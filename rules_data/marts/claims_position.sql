-- What each claim has cost: incurred = paid - recoveries + outstanding. Paid includes expenses.
-- Outstanding is the latest balance of each of the claim's reserves.
-- One row for each claim and currency. A claim with no money has no currency, and money with no claim has no status.
-- --valid-at gives the money at the end of that day, for claims reported by then. The status is the latest.
-- keys: source_system, claim_id, currency
-- measures: paid, recoveries, outstanding, incurred, paid_reporting, recoveries_reporting, outstanding_reporting
-- measures: incurred_reporting
-- per: currency
WITH money AS (
    SELECT
        source_system,
        claim_id,
        currency,
        bool_or(unrated AND movement_type NOT IN ('CLAIM_RECOVERY', 'RESERVE_CHANGE')) AS unrated_paid,
        bool_or(unrated AND movement_type = 'CLAIM_RECOVERY') AS unrated_recoveries,
        bool_or(unrated AND movement_type = 'RESERVE_CHANGE') AS unrated_outstanding,
        bool_or(unrated) AS unrated_incurred,
        sum(-amount) AS incurred,
        sum(amount) FILTER (movement_type = 'CLAIM_RECOVERY') AS recoveries,
        sum(-amount) FILTER (movement_type = 'RESERVE_CHANGE') AS outstanding,
        sum(-amount_reporting) AS incurred_reporting,
        sum(amount_reporting) FILTER (movement_type = 'CLAIM_RECOVERY') AS recoveries_reporting,
        sum(-amount_reporting) FILTER (movement_type = 'RESERVE_CHANGE') AS outstanding_reporting
    FROM (
        SELECT *, amount IS NOT NULL AND amount_reporting IS NULL AND revalued_on IS NULL AS unrated FROM money_ledger
    )
    WHERE in_claims
    GROUP BY 1, 2, 3
),
claims AS (
    SELECT * FROM span.claim_timeline
    QUALIFY row_number() OVER (PARTITION BY source_system, claim_id ORDER BY valid_from DESC) = 1
),
positions AS (
    SELECT
        source_system, claim_id, policy_id, loss_date, status, currency,
        coalesce(COLUMNS('^unrated_'), false),
        coalesce(COLUMNS('^(incurred|recoveries|outstanding)'), 0)
    FROM money FULL JOIN claims USING (source_system, claim_id)
    WHERE money.unrated_incurred IS NOT NULL
        OR coalesce(reported_on <= (SELECT span.day_of(valid_at) FROM span.as_of), true)
)
SELECT
    source_system, claim_id, policy_id, loss_date, status, currency,
    incurred + recoveries - outstanding AS paid,
    recoveries,
    outstanding,
    incurred,
    CASE WHEN NOT unrated_paid THEN incurred_reporting + recoveries_reporting - outstanding_reporting END
        AS paid_reporting,
    CASE WHEN NOT unrated_recoveries THEN recoveries_reporting END AS recoveries_reporting,
    CASE WHEN NOT unrated_outstanding THEN outstanding_reporting END AS outstanding_reporting,
    CASE WHEN NOT unrated_incurred THEN incurred_reporting END AS incurred_reporting
FROM positions
