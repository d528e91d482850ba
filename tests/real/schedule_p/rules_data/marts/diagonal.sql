-- Losses to date for each accident year: the latest diagonal of the triangle.
SELECT year, sum(paid) AS paid, sum(incurred) AS incurred
FROM span.accident_year
GROUP BY year
