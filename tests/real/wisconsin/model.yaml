timezone: America/Chicago

entities:
  policy_year:
    key: [policy_id, year]
    columns:
      policy_id: text
      year: integer
      premium: decimal(18,2)

  claim:
    key: [claim_id]
    columns:
      claim_id: text
      policy_id: text
      year: integer
      amount: decimal(18,2)
