"""Runs: their settings, their folders, and the Ray actors that do the work."""
