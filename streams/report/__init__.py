"""What the fleet spent, what was stopped, and what that saved, read from Kafka alone.

`reading` rebuilds the fleet app's history, `figures` sums it up, and `page` writes it as HTML.
"""
