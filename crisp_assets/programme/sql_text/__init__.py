"""What a user's SQL reads, and whether it is allowed. Importing any module here imports sqlglot, which is slow."""
