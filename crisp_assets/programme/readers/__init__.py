"""A reader for each kind of file in `rules_data`. Each reports what is wrong and returns what is sound."""
