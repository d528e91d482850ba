-- Each policy's underwriting period and line of business, for the other marts to join to.
-- One row for each policy and inception, so a policy that renews under one number has a row for each term.
-- days_from and days_until give each day one candidate term: the last that began by then, or else the first.
-- --valid-at changes nothing.
-- keys: source_system, policy_id, inception
WITH terms AS (
    SELECT source_system, policy_id, inception, expiry, line_of_business, status
    FROM span.policy_timeline
    QUALIFY row_number() OVER (PARTITION BY source_system, policy_id, inception ORDER BY valid_from DESC) = 1
)
SELECT
    *,
    CASE WHEN row_number() OVER renewals > 1 THEN inception END AS days_from,
    lead(inception) OVER renewals AS days_until
FROM terms
WINDOW renewals AS (PARTITION BY source_system, policy_id ORDER BY inception NULLS FIRST)
