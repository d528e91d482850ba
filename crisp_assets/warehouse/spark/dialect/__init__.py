"""From the plan that DuckDB binds for a query to Spark SQL with the same answer.

In that plan each name is resolved, each star and macro expanded and each cast spelt out. An expression gets a Spark
form only where the two engines are known to agree. Any other is worked out by DuckDB itself, on the cluster's workers.
"""
