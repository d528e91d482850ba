"""Identity: which parties are the same real-world subject. It changes no Conform row."""
