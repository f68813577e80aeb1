"""Kernels of the network engine."""
