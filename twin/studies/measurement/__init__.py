"""A before-and-after study from controllers' event logs."""
