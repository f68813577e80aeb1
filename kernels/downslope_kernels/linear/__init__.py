"""Linear models, in float64. Dense cells are centred as they are read. Sparse ones are not."""
