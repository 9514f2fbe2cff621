"""The ways to list a query's candidates. Each may be slow, but none may miss a neighbour."""
