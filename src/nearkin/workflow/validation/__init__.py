"""Score the whole of tuning on held-out rows, and say how far that score can be trusted."""
