"""The one training loop, for every model that is trained by descent."""
