"""Kernels in C++. Each header has a module of its name, which says what is kept for the backward pass."""
