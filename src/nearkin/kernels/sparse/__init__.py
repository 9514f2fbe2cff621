"""Search sparse rows through the columns that they share with a query."""
