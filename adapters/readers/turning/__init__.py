"""Turning-movement counts as agencies lay them out, matched to a network by street names and compass directions."""
