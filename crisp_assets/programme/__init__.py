"""The user's files as typed, validated objects."""
