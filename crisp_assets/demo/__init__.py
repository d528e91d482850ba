"""The starter programme as a new folder, and the demo that runs it on generated extracts."""

POLICIES = 400
