"""How kernels are compiled and cached, and how they use vector instructions."""
