"""Help with a new source: a drafted feed file, and the map rows that are missing."""
