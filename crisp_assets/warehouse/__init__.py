"""The database, SQL composition, the ledger and the storage format."""
