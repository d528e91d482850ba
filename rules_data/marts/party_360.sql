-- Each person or organisation, across all systems: its best attributes, and the policies on which it has a role.
-- One row for each identity. Roles whose party has not arrived are in one row with no identity.
-- An attribute comes from the first source in the list below that has it, and within a source from the newest record.
-- Money is in the reporting currency. Money and claims are those of the terms on which it has a role.
-- A term counts once for each of its parties, so the rows do not add up.
-- --valid-at counts the policies begun, the claims reported and the money booked by the end of that day.
-- keys: identity_id
-- measures: policies, claims, claims_notified, written_reporting, incurred_reporting
-- nonadditive: policies, claims, written_reporting, incurred_reporting
WITH cutoff AS (
    SELECT span.day_of(valid_at) AS last_day FROM span.as_of
),
records AS (
    SELECT *, row_number() OVER (
        ORDER BY list_position(['POLICY_SYSTEM', 'CLAIMS_SYSTEM', 'COVERHOLDER'], source_system), system_from DESC,
            source_system, party_id
    ) AS standing
    FROM (
        SELECT * FROM span.party_timeline
        QUALIFY row_number() OVER (PARTITION BY source_system, party_id ORDER BY valid_from DESC) = 1
    )
),
-- arg_min passes over a null attribute.
best AS (
    SELECT
        identity_id,
        arg_min(party_kind, standing) AS party_kind,
        arg_min(name, standing) AS name,
        arg_min(source_system, standing) FILTER (records.name IS NOT NULL) AS name_source,
        arg_min(birth_date, standing) AS birth_date,
        arg_min(source_system, standing) FILTER (records.birth_date IS NOT NULL) AS birth_date_source,
        arg_min(registration_no, standing) AS registration_no,
        arg_min(source_system, standing) FILTER (records.registration_no IS NOT NULL) AS registration_no_source,
        arg_min(postcode, standing) AS postcode,
        arg_min(source_system, standing) FILTER (records.postcode IS NOT NULL) AS postcode_source,
        arg_min(country, standing) AS country,
        arg_min(source_system, standing) FILTER (records.country IS NOT NULL) AS country_source,
        string_agg(DISTINCT source_system, ', ' ORDER BY source_system) AS sources,
        string_agg(DISTINCT name, ' / ' ORDER BY name) AS known_as
    FROM records
    GROUP BY identity_id
),
claims AS (
    SELECT *, coalesce(policy_source, source_system) AS on_source
    FROM span.claim_timeline, cutoff
    WHERE coalesce(reported_on <= last_day, true)
    QUALIFY row_number() OVER (PARTITION BY source_system, claim_id ORDER BY valid_from DESC) = 1
),
-- The terms on which each identity has a role. A role with no valid period is on every term of its policy.
roles AS (
    SELECT DISTINCT identity_id, party_role.source_system, party_role.policy_id, policy.inception
    FROM span.party_role_timeline AS party_role
    LEFT JOIN records ON records.source_system = party_role.source_system AND records.party_id = party_role.party_id
    LEFT JOIN span.policy_timeline AS policy
        ON policy.source_system = party_role.source_system AND policy.policy_id = party_role.policy_id
        AND span.overlap(party_role, policy)
        -- An expiry on the day of renewal gives no role on the next term. A day has at most 25 hours.
        AND NOT coalesce(
            party_role.valid_from < policy.valid_from
            AND epoch(party_role.valid_to) - epoch(policy.valid_from) <= 25 * 3600,
            false
        )
),
claims_by_term AS (
    SELECT on_source AS source_system, claims.policy_id, inception, count(*) AS claims
    FROM (SELECT *, coalesce(loss_date, reported_on, DATE '9999-12-31') AS term_day FROM claims) AS claims
    LEFT JOIN policy_terms AS term
        ON term.source_system = on_source AND term.policy_id = claims.policy_id
        AND term_day >= coalesce(days_from, DATE '-infinity') AND term_day < coalesce(days_until, DATE 'infinity')
        AND coalesce(loss_date BETWEEN inception AND expiry, true)
    GROUP BY 1, 2, 3
),
money_by_term AS (
    SELECT
        policy_source AS source_system,
        policy_id,
        inception,
        sum(amount_reporting) FILTER (in_gwp) AS written,
        sum(-amount_reporting) FILTER (in_claims) AS incurred,
        bool_or(in_gwp AND unrated) AS written_unrated,
        bool_or(in_claims AND unrated) AS incurred_unrated
    FROM (
        SELECT *, amount IS NOT NULL AND amount_reporting IS NULL AND revalued_on IS NULL AS unrated FROM money_ledger
    )
    GROUP BY 1, 2, 3
),
by_policy AS (
    SELECT
        identity_id,
        min(roles.inception) AS begun,
        sum(counted.claims) AS claims,
        sum(written) AS written,
        sum(incurred) AS incurred,
        bool_or(written_unrated) AS written_unrated,
        bool_or(incurred_unrated) AS incurred_unrated
    FROM roles
    LEFT JOIN claims_by_term AS counted
        ON counted.source_system = roles.source_system AND counted.policy_id = roles.policy_id
        AND counted.inception IS NOT DISTINCT FROM roles.inception
    LEFT JOIN money_by_term AS money
        ON money.source_system = roles.source_system AND money.policy_id = roles.policy_id
        AND money.inception IS NOT DISTINCT FROM roles.inception
    GROUP BY identity_id, roles.source_system, roles.policy_id
),
held AS (
    SELECT
        identity_id,
        count(*) FILTER (coalesce(begun <= last_day, true)) AS policies,
        sum(claims) AS claims,
        CASE WHEN bool_or(written_unrated) IS NOT true THEN coalesce(sum(written), 0) END AS written,
        CASE WHEN bool_or(incurred_unrated) IS NOT true THEN coalesce(sum(incurred), 0) END AS incurred
    FROM by_policy, cutoff
    GROUP BY identity_id
),
notified AS (
    SELECT identity_id, count(*) AS claims_notified
    FROM claims JOIN records ON records.source_system = claims.source_system AND party_id = notified_by
    GROUP BY identity_id
)
SELECT
    best.*,
    coalesce(policies, 0) AS policies,
    CAST(coalesce(held.claims, 0) AS BIGINT) AS claims,
    coalesce(claims_notified, 0) AS claims_notified,
    CASE WHEN policies IS NULL THEN 0 ELSE written END AS written_reporting,
    CASE WHEN policies IS NULL THEN 0 ELSE incurred END AS incurred_reporting
FROM best
FULL JOIN held ON held.identity_id IS NOT DISTINCT FROM best.identity_id
LEFT JOIN notified ON notified.identity_id = best.identity_id
