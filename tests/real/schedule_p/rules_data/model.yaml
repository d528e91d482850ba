entities:
  accident_year:
    key: [company_code, line, year]
    columns:
      company_code: text
      line: {vocabulary: LINE}
      year: integer
      incurred: decimal(18,0)
      paid: decimal(18,0)
      earned_premium: decimal(18,0)
