"""From cells to values: numbers, dates and labels, however they are written."""
