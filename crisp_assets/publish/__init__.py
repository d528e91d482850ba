"""Publish: marts over Span, at any as-of, and their present results as Parquet."""
