"""Rows of bits, stored by column, so that a query reads only the columns in which it is true."""
