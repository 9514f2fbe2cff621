"""Compare each query with all rows as small integer codes. Start with `bounds.py`: it says why that is safe.

A *tile* is six rows, and a *panel* a run of tiles that fits in the cache. A *group* is 16 or 32 queries, one
to each lane of two vectors. `panels.py` has the main loop.
"""
