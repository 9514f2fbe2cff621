"""Decide what each column is, read later tables alike, and encode them as features."""
