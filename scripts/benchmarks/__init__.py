"""Measurements behind `rondel bench`."""
