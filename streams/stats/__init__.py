"""What workers write and the fleet app reads: totals, session summaries and dead letters."""
