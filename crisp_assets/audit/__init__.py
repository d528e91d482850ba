"""Audit: the ledger, the holding area, history and the checks on it, as people read them."""
