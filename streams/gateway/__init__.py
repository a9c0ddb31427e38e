"""The HTTP gateway, for everything that has no Kafka client.

events, spans, hooks --> Publisher    --> events topic
hook answers, SSE    <-- DecisionFeed <-- control topic
"""
