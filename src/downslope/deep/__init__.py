"""Networks of any layers. `downslope.layers` describes those, and builds on this package."""
