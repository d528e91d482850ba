"""Rules: the catalogue as tables, and the ordered passes that stamp pending rows."""
