"""Kernels that all families share."""
