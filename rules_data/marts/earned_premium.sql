-- Written premium, divided into earned and unearned. Each transaction earns by day over its own period.
-- One row for each month of policy inception, line of business and currency.
-- Premium is earned through the whole day of --valid-at, and later bookings are left out. Without --valid-at it is
-- earned through the day of the system time, which by default is that of the latest change from any source.
-- keys: underwriting_month, line_of_business, currency
-- measures: written, earned, unearned, written_reporting, earned_reporting, unearned_reporting
-- per: currency
WITH elapsed AS (
    SELECT
        *,
        greatest(earns_through - earns_from + 1, 1) AS days,
        last_day - earns_from + 1 AS days_gone,
        CASE WHEN earns_from <= earns_through THEN least(greatest(days_gone, 0), days) ELSE 0 END AS days_earned
    FROM money_ledger, (SELECT span.day_of(coalesce(valid_at, system_at)) AS last_day FROM span.as_of)
    WHERE in_gwp
),
-- Dividing decimals would give a float, so each share is worked out in millionths and then rounded to the penny.
shares AS (
    SELECT
        *,
        CAST(CAST(amount AS DECIMAL(30,6)) * 1000000 AS HUGEINT) * days_earned // days AS share,
        CAST(CAST(amount_reporting AS DECIMAL(30,6)) * 1000000 AS HUGEINT) * days_earned // days AS share_reporting
    FROM elapsed
),
totals AS (
    SELECT
        CAST(date_trunc('month', inception) AS DATE) AS underwriting_month,
        line_of_business,
        currency,
        count(amount_reporting) = count(amount) AS rated,
        sum(amount) AS written,
        sum(CAST(CAST(share AS DECIMAL(30,0)) * 0.000001 AS DECIMAL(20,2))) AS earned,
        sum(amount_reporting) AS written_reporting,
        sum(CAST(CAST(share_reporting AS DECIMAL(30,0)) * 0.000001 AS DECIMAL(20,2))) AS earned_reporting
    FROM shares
    GROUP BY 1, 2, 3
)
SELECT
    underwriting_month,
    line_of_business,
    currency,
    written,
    earned,
    written - earned AS unearned,
    CASE WHEN rated THEN written_reporting END AS written_reporting,
    CASE WHEN rated THEN earned_reporting END AS earned_reporting,
    CASE WHEN rated THEN totals.written_reporting - totals.earned_reporting END AS unearned_reporting
FROM totals
