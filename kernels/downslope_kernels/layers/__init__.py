"""Networks of any layers: convolution, recurrence and attention."""
