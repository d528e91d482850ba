# The Wisconsin Local Government Property Insurance Fund, from Open Actuarial Textbooks' Loss Data Analytics.
tables:
  policy_years:
    files: lgpif_policy_years.csv
    time_from: arrival
    extract: snapshot
    key: [PolicyNum, Year]
    types: {Year: integer, Premium: "decimal(18,2)", Freq: integer, y: "decimal(18,2)"}
    conform:
      - entity: policy_year
        valid_from: make_date(Year, 1, 1)
        valid_through: make_date(Year, 12, 31)
        columns: {policy_id: PolicyNum, year: Year, premium: Premium}

  claims:
    files: lgpif_claims.csv
    time_from: arrival
    extract: snapshot            # no key: ClaimNum repeats, and equal rows are separate claims
    types: {Year: integer, Claim: "decimal(18,2)", ClaimNum: text, Description: text}
    conform:
      - entity: claim
        columns: {claim_id: _row_key, policy_id: PolicyNum, year: Year, amount: Claim}
