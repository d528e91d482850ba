-- Cumulative claims, net of recoveries, by month of loss and months of development. Month 0 is the month of loss.
-- One row for each such cell and currency. A quiet month repeats the one before, and future cells are absent.
-- Money with no date of loss or of booking is in one row with no months.
-- The triangle ends on the day of --valid-at or of the system time, whichever is earlier. At an earlier system or
-- warehouse time it is the triangle as then reported.
-- keys: origin_month, development_month, currency
-- measures: paid, incurred, paid_reporting, incurred_reporting
-- per: currency, development_month
-- chart: triangle of incurred_reporting by origin_month, development_month over currency
WITH valuation AS (
    SELECT span.day_of(least(valid_at, system_at)) AS last_day FROM span.as_of
),
moves AS (
    SELECT
        CASE WHEN booked_on IS NOT NULL THEN CAST(date_trunc('month', loss_date) AS DATE) END AS origin_month,
        greatest(date_diff('month', loss_date, booked_on), 0) AS moved_in,
        currency,
        bool_or(unrated AND movement_type <> 'RESERVE_CHANGE') AS paid_unrated,
        -- The first month of development in which incurred_reporting needs none of these rows' missing rates.
        max(CASE
            WHEN NOT unrated THEN 0
            WHEN revalued_on <= last_day THEN date_diff('month', loss_date, revalued_on)
            ELSE 999999
        END) AS rated_from,
        coalesce(sum(-amount) FILTER (movement_type <> 'RESERVE_CHANGE'), 0) AS paid,
        sum(-amount) AS incurred,
        coalesce(sum(-amount_reporting) FILTER (movement_type <> 'RESERVE_CHANGE'), 0) AS paid_reporting,
        sum(-amount_reporting) AS incurred_reporting
    FROM (SELECT *, amount IS NOT NULL AND amount_reporting IS NULL AS unrated FROM money_ledger), valuation
    WHERE in_claims AND coalesce(booked_on <= last_day, true)
    GROUP BY 1, 2, 3
),
cells AS (
    SELECT origin_month, currency,
        unnest(generate_series(0, greatest(date_diff('month', origin_month, last_day), 0))) AS months
    FROM (SELECT DISTINCT origin_month, currency FROM moves), valuation
)
SELECT
    cells.origin_month,
    CASE WHEN cells.origin_month IS NOT NULL THEN months END AS development_month,
    cells.currency,
    coalesce(sum(paid), 0) AS paid,
    coalesce(sum(incurred), 0) AS incurred,
    CASE WHEN bool_or(paid_unrated) IS NOT true THEN coalesce(sum(paid_reporting), 0) END AS paid_reporting,
    CASE WHEN bool_or(rated_from > months) IS NOT true THEN coalesce(sum(incurred_reporting), 0) END
        AS incurred_reporting
FROM cells
LEFT JOIN moves
    ON moves.origin_month IS NOT DISTINCT FROM cells.origin_month AND moves.currency IS NOT DISTINCT FROM cells.currency
    AND moved_in <= months
GROUP BY 1, 2, 3
