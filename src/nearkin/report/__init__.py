"""One HTML page, made from plain data and pictures."""
