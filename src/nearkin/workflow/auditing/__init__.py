"""Rows worth a look: wrong labels, outliers and near-duplicates."""
