"""Pictures, and one HTML page, drawn from plain data."""
