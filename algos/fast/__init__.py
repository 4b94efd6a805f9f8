"""The fast path for small MLPs. Each part computes what `core/networks.py` defines."""
