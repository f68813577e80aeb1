"""From what users pass to what kernels may trust."""
