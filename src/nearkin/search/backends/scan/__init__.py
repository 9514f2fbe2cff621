"""The scan back end: its codes, the order of its rows, and the layout of its queries."""
