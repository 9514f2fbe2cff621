"""Each row beside its nearest: the search under conditions, and the sheet that lists the pairs."""
