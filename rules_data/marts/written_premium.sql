-- Gross written premium: premium booked, with additional and return premium, and without tax, commission or cash.
-- One row for each month of booking, source system and currency. --valid-at leaves out what was booked after that day.
-- keys: month, source_system, currency
-- measures: written_premium, written_reporting
-- per: currency
-- chart: bars of written_reporting by month, source_system over currency
-- chart: waterfall of written_reporting over currency
SELECT
    CAST(date_trunc('month', booked_on) AS DATE) AS month,
    source_system,
    currency,
    sum(amount) AS written_premium,
    -- With a rate missing there is no total, and never a smaller one.
    CASE WHEN count(amount_reporting) = count(amount) THEN sum(amount_reporting) END AS written_reporting
FROM money_ledger
WHERE in_gwp
GROUP BY 1, 2, 3
