"""The stream processor: events in, decisions out. `app.py` is the place to start reading."""
