"""What is remembered between events. These are stored formats: see `stored.py`."""
