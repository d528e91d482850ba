# A claims system that sends only what changed, as in landing/claims_admin/claim_2025-01-31.csv.
# Its clock is UTC. A payment at 23:30 on 31 March is April's business in London, so the adaptors convert to that date.
decimal: "."

tables:
  company:
    files: company_*.csv
    extract: upsert              # a key that is missing from an extract stays as it was
    key: [id]
    conform:
      - entity: party
        columns: {party_id: id, party_kind: "'ORG'", name: name, registration_no: reg, country: country}

  claim:
    files: claim_*.csv
    extract: upsert
    key: [id]
    system_time: updated_at      # when the source recorded the row; without it, the extract's time
    deleted: &deleted upper(trim(op)) IN ('D', 'DELETE')
    types: {loss_date: date, reported_on: date}
    conform:
      - entity: claim
        columns:
          claim_id: id
          policy_id: trim(policy)   # a key loses its outer spaces, so a reference to one must too
          # Any other book is kept as it came, and CLAIM_HAS_POLICY then reports the claim.
          policy_source: >-
            CASE upper(trim(book)) WHEN 'DIRECT' THEN 'POLICY_SYSTEM' WHEN 'BINDER' THEN 'COVERHOLDER' ELSE book END
          notified_by: trim(notified_by)
          loss_date: loss_date
          reported_on: reported_on
          status: status

  reserve:
    files: reserve_*.csv
    extract: upsert
    key: [id]
    system_time: updated_at
    deleted: *deleted
    types: {set_at: timestamp, balance: "decimal(18,2)"}
    conform:
      - entity: reserve
        columns:
          reserve_id: id
          claim_id: trim(claim)
          reserve_type: type
          set_on: CAST(set_at AT TIME ZONE 'Europe/London' AS DATE)
          set_at: set_at
          currency: currency
          balance: balance

  payment:
    files: payment_*.csv
    extract: upsert
    key: [id]
    system_time: updated_at
    deleted: *deleted
    types: {paid_at: timestamp, amount: "decimal(18,2)"}
    conform:
      - entity: money_movement
        columns:
          movement_id: id
          claim_id: trim(claim)
          movement_type: type
          event: "'BNK'"         # this system records only money that has moved
          booked_on: CAST(paid_at AT TIME ZONE 'Europe/London' AS DATE)
          currency: currency
          amount: amount
