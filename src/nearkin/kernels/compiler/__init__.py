"""How kernels are compiled and cached, and how they use vector instructions.

Every import of Numba and llvmlite is here, so a new release of either can break nothing else.
"""
