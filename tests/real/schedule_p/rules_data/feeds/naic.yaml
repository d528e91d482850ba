tables:
  losses:
    files: losses_*.csv
    extract: snapshot
    key: [GRCODE, LOB, AccidentYear]
    types:
      AccidentYear: integer
      IncurLoss: decimal(18,0)
      CumPaidLoss: decimal(18,0)
      EarnedPremNet: decimal(18,0)
    conform:
      - entity: accident_year
        columns:
          company_code: GRCODE
          line: LOB
          year: AccidentYear
          incurred: IncurLoss
          paid: CumPaidLoss
          earned_premium: EarnedPremNet
