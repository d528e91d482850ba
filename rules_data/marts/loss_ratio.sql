-- Incurred claims over earned premium, for the same policies, whichever systems the two come from.
-- One row for each year of policy inception, line of business and currency. The ratio is null where nothing is earned.
-- Money whose policy term has not arrived is under no year, and has no ratio, since it is of different policies.
-- --valid-at values both sides at the end of that day.
-- keys: underwriting_year, line_of_business, currency
-- measures: earned, incurred, earned_reporting, incurred_reporting
-- per: currency
-- chart: bars of incurred_reporting / earned_reporting by line_of_business, underwriting_year over currency
WITH sides AS (
    SELECT
        year(underwriting_month) AS underwriting_year, line_of_business, currency,
        earned, 0 AS incurred, earned_reporting, 0 AS incurred_reporting
    FROM earned_premium
    UNION ALL
    SELECT year(inception), line_of_business, currency, 0, -amount, 0,
        CASE WHEN revalued_on IS NULL THEN -amount_reporting ELSE 0 END
    FROM money_ledger
    WHERE in_claims AND amount IS NOT NULL
)
SELECT
    underwriting_year,
    line_of_business,
    currency,
    sum(earned) AS earned,
    sum(incurred) AS incurred,
    CASE WHEN sum(earned) > 0 AND underwriting_year IS NOT NULL
        THEN CAST(sum(incurred) / sum(earned) AS DECIMAL(24,4)) END AS loss_ratio,
    CASE WHEN count(earned_reporting) = count(*) THEN sum(earned_reporting) END AS earned_reporting,
    CASE WHEN count(incurred_reporting) = count(*) THEN sum(incurred_reporting) END AS incurred_reporting
FROM sides
GROUP BY 1, 2, 3
