"""Generators of networks, demand and SUMO scenarios."""
