"""Established timing methods to compare with."""
