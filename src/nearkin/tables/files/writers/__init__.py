"""One writer for each format of output. Each takes batches of rows, and changes no cell's value."""
