"""Silver: landed files become archived, typed, checked statements in the shape of their source."""
