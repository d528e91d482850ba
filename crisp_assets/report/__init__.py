"""`crisp report`: the marts and the state of each source, as one page."""
