"""Span: the only way to read history."""
