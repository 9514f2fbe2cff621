"""Compare queries with every row through short integer codes, with proven bounds."""
