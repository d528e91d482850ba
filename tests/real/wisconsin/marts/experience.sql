-- Policyholders, premium and claims by year.
SELECT year, policyholders, premium, claims, incurred
FROM (SELECT year, count(*) AS policyholders, sum(premium) AS premium FROM span.policy_year GROUP BY year)
FULL JOIN (SELECT year, count(*) AS claims, sum(amount) AS incurred FROM span.claim GROUP BY year) USING (year)
