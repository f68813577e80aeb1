"""Growing trees from histograms, and walking rows down them."""
