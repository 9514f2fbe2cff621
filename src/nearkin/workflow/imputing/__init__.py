"""Fill the gaps of a table, each from the rows that are nearest for its column."""
