"""A simulated fleet on the real stack.

`agents` scripts the agents, `orchestrator` runs them and kills those that Loopwarden stops, and
`state` follows both through Kafka alone, so it shows only what has really happened.
"""
