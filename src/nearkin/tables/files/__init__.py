"""From files and frames to cells, and back."""
