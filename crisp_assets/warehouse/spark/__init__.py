"""The Spark Connect engine: bulk rows on a cluster and in Delta, with DuckDB keeping the ledger and binding the SQL."""
