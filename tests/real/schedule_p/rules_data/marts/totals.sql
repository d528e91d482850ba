-- The whole market, in one row.
SELECT count(*) AS facts, sum(incurred) AS incurred, sum(paid) AS paid, sum(earned_premium) AS earned_premium
FROM span.accident_year
