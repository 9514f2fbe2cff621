"""The reference formula of each metric, and the maps that let a plain norm filter for it."""
