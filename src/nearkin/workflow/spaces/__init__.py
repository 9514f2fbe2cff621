"""The maps from a table's values to the points whose distances count: fixed scalings, and learned ones."""
