-- What is owed on policies: premium, tax and fees as booked, less commission, less the cash received.
-- Within a policy and currency, cash and credits settle the oldest debt first. Cash that names no policy, or is more
-- than its policy owes, is unallocated and reduces no debt. A credit that is left over is owed by the insurer.
-- One row for each band of days past due, source system and currency. What is open keeps the rate of its booking.
-- Debt is aged at the end of the day of --valid-at, or else of the system time. --valid-at leaves out later bookings.
-- keys: band, source_system, currency
-- measures: debt, unallocated_cash, debt_reporting, unallocated_reporting
-- per: currency
WITH items AS (
    SELECT
        *,
        stage = 'CASH' AS is_cash,
        CASE WHEN is_cash THEN -amount ELSE amount END AS owed,
        CASE WHEN is_cash THEN booked_on ELSE coalesce(due_on, booked_on) END AS falls_due,
        CASE WHEN policy_id IS NULL THEN [source_system, entry_id] END AS on_its_own
    FROM money_ledger
    WHERE in_debt AND stage IS NOT NULL AND amount <> 0
),
-- An item is open by as much as it, with the older items on its side of the account, exceeds the other side.
settled AS (
    SELECT
        *,
        sum(abs(owed)) OVER (side ORDER BY falls_due, is_cash, source_system, entry_id) AS so_far,
        sum(abs(owed)) OVER account - sum(abs(owed)) OVER side AS other_side
    FROM items
    WINDOW
        account AS (PARTITION BY policy_source, policy_id, on_its_own, currency),
        side AS (PARTITION BY policy_source, policy_id, on_its_own, currency, owed > 0)
),
open_items AS (
    SELECT
        *,
        CAST(sign(amount) * least(so_far - other_side, abs(owed)) AS DECIMAL(24,4)) AS still_open,
        CAST(still_open * rate AS DECIMAL(20,2)) AS open_reporting,
        (SELECT span.day_of(coalesce(valid_at, system_at)) FROM span.as_of) - falls_due AS days_past_due
    FROM settled
    WHERE so_far > other_side
)
SELECT
    CASE
        WHEN is_cash THEN '7 unallocated cash'
        WHEN owed < 0 THEN '6 credit'
        WHEN days_past_due <= 0 THEN '1 not overdue'
        WHEN days_past_due <= 30 THEN '2 up to 30 days'
        WHEN days_past_due <= 60 THEN '3 31 to 60 days'
        WHEN days_past_due <= 90 THEN '4 61 to 90 days'
        WHEN days_past_due > 90 THEN '5 over 90 days'
    END AS band,
    source_system,
    currency,
    CAST(sum(CASE WHEN is_cash THEN 0 ELSE still_open END) AS DECIMAL(38,2)) AS debt,
    CAST(sum(CASE WHEN is_cash THEN still_open ELSE 0 END) AS DECIMAL(38,2)) AS unallocated_cash,
    CASE WHEN count(rate) = count(*) THEN sum(CASE WHEN is_cash THEN 0 ELSE open_reporting END) END AS debt_reporting,
    CASE WHEN count(rate) = count(*) THEN sum(CASE WHEN is_cash THEN open_reporting ELSE 0 END) END
        AS unallocated_reporting
FROM open_items
GROUP BY 1, 2, 3
