# A policy system that sends its whole book each day, as in landing/policy_admin/policy_2025-01-31.csv.
# The date in a file's name is the time of its extract. source_value_map.csv gives the feed its source system and zone.
date_order: DMY
decimal: "."

tables:
  customer:
    files: customer_*.csv
    extract: snapshot            # a key that is missing from an extract is retired
    key: [customer_no]           # headers match in snake case, so this is "Customer No"
    types: {dob: date}           # every other column is text
    conform:
      - entity: party
        columns:                 # model column: a source column, or SQL over source columns
          party_id: customer_no
          party_kind: kind
          name: name
          birth_date: dob
          registration_no: company_no
          postcode: postcode
          country: country

  policy:
    files: policy_*.csv
    extract: snapshot
    key: [policy_no]
    types:
      insured_dob: date          # read only by BIRTHDAYS_AGREE, in integrity_check.csv
      inception: date
      expiry: date
      sum_insured: decimal(18,2)
    conform:                     # one row gives a policy, up to two roles and perhaps a location
      - entity: policy
        valid_from: inception
        valid_through: expiry    # the last day included; valid_to is the exclusive form
        columns:
          policy_id: policy_no
          line_of_business: product
          status: status
          inception: inception
          expiry: expiry
          currency: currency
      - entity: party_role
        valid_from: inception    # a role is for one term, since a renewal may name other parties
        valid_through: expiry
        columns: {policy_id: policy_no, party_id: customer_no, role: "'NINS'"}   # the inner quotes make it a constant
      - entity: party_role
        where: broker_no IS NOT NULL
        valid_from: inception
        valid_through: expiry
        columns: {policy_id: policy_no, party_id: broker_no, role: broker_role}
      - entity: location
        where: risk_postcode IS NOT NULL
        valid_from: inception
        valid_through: expiry
        columns:
          policy_id: policy_no
          location_id: "'1'"
          address: risk_address
          postcode: risk_postcode
          country: risk_country
          sum_insured: sum_insured

  cover:
    files: cover_*.csv
    extract: snapshot
    key: [policy_no, section]    # a section that changes mid-term has a row for each period
    types: {effective: date, until: date, limit: "decimal(18,2)", excess: "decimal(18,2)"}
    conform:
      - entity: coverage
        valid_from: effective
        valid_through: until
        columns: {policy_id: policy_no, cover: section, limit_amount: limit, deductible: excess}

  ledger:
    files: ledger_*.csv
    extract: upsert              # only new and corrected postings are sent
    key: [txn_no]
    types: {booked: date, due: date, cover_from: date, cover_to: date, amount: "decimal(18,2)"}
    conform:
      - entity: money_movement
        columns:                 # a model column left out, such as claim_id, is null
          movement_id: txn_no
          policy_id: trim(policy_no)   # a key loses its outer spaces, so a reference to one must too
          movement_type: type
          event: event
          booked_on: booked
          due_on: due
          earns_from: cover_from
          earns_through: cover_to
          currency: currency
          amount: amount

  rate:
    files: rate_*.csv
    extract: upsert
    key: [currency, month]
    types: {month: date, rate: "decimal(18,10)"}
    conform:
      - entity: exchange_rate
        valid_from: month
        valid_through: last_day(month)
        columns: {currency: currency, first_day: month, last_day: last_day(month), rate: rate}
