# A coverholder's monthly workbook, as in landing/bordereaux/premium_2025-01-31.xlsx: a row for each transaction.
# Its title rows and totals row need no setting. It sends return premium as a negative amount.
date_order: DMY
decimal: "."

tables:
  premium:
    files: premium_*.xlsx
    extract: snapshot
    key: [month, certificate, transaction]
    scope: [month]               # a workbook speaks only for its own month, and a later one for that month restates it
    types:
      month: date
      inception: date
      expiry: date
      effective: date
      booked: date
      paid: date
      sum_insured: decimal(18,2)
      gross_premium: decimal(18,2)
      tax: decimal(18,2)
      commission: decimal(18,2)
      remitted: decimal(18,2)
    conform:
      # The transaction that starts a term describes the risk, whatever its number.
      - entity: policy
        where: &first transaction = '1' OR upper(trim(type)) IN ('NEW', 'RENEWAL')
        valid_from: inception
        valid_through: expiry
        columns:
          policy_id: certificate
          line_of_business: class
          status: "'BOUND'"
          inception: inception
          expiry: expiry
          currency: currency
      - entity: party
        where: *first
        columns:
          # Each term may name another insured, so it has its own record. Identity merges those that are the same.
          party_id: &insured concat_ws('/', trim(certificate), strftime(inception, '%Y-%m-%d'))
          party_kind: "'ORG'"
          name: insured
          registration_no: company_no
          postcode: postcode
          country: country
      - entity: party_role
        where: *first
        valid_from: inception
        valid_through: expiry
        columns: {policy_id: certificate, party_id: *insured, role: "'INSURED'"}
      - entity: location
        where: *first
        valid_from: inception
        valid_through: expiry
        columns:
          policy_id: certificate
          location_id: "'1'"
          address: address
          postcode: postcode
          country: country
          sum_insured: sum_insured
      - entity: coverage
        where: *first
        split: COVER_BY_PERIL    # reads the children of that row of grain_expansion.csv
        valid_from: inception
        valid_through: expiry
        columns: {policy_id: certificate, cover: split_value, limit_amount: sum_insured}

      # Each column of money is a movement of its own.
      - entity: money_movement
        columns: &booking
          movement_id: concat_ws('/', certificate, transaction, strftime(month, '%Y-%m'), 'premium')
          policy_id: certificate
          movement_type: type
          event: "'BKD'"
          booked_on: booked
          due_on: last_day(month) + 30
          earns_from: effective
          earns_through: expiry
          currency: currency
          amount: gross_premium
      - entity: money_movement
        where: tax <> 0
        columns:
          <<: *booking
          movement_id: concat_ws('/', certificate, transaction, strftime(month, '%Y-%m'), 'tax')
          movement_type: "'TAX'"
          amount: tax
      - entity: money_movement
        where: commission <> 0
        columns:
          <<: *booking
          movement_id: concat_ws('/', certificate, transaction, strftime(month, '%Y-%m'), 'commission')
          movement_type: "'COMMISSION'"
          amount: commission
      - entity: money_movement
        where: remitted <> 0
        columns:
          movement_id: concat_ws('/', certificate, transaction, strftime(month, '%Y-%m'), 'remitted')
          policy_id: certificate
          movement_type: "'REMITTED'"
          event: "'BNK'"
          booked_on: paid
          currency: currency
          amount: remitted
