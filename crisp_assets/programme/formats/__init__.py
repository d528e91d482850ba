"""The folder, YAML and CSV as people save them, with the line that each value came from."""
