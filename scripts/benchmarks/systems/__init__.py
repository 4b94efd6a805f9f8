"""The libraries that a benchmark runs. Each module has a `play`, as `measure.py` describes."""
