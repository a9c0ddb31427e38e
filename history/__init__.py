"""Past runs: transcript readers, replay, tuning and the pattern catalog."""
