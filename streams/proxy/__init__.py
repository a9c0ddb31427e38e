"""The model proxy: it reports conversations as events, and enforces the workers' decisions.

In the order in which a request meets them:

    route.py          one request, from the client to the upstream and back
    apis/             what differs between the APIs; `history/readers` parses them
    ids.py            the ids that the request gives
    conversation.py   its messages, read from the end
    search.py         finds the reply that it continues, among `links.py`, by `keys.py`
    threads.py        which session it belongs to, and what is new in it
    openings.py       the same, if it continues none
    exchange.py       its events, which leave through `outbox.py`
    enforcement.py    the stop or the warning in force
    upstream.py       the only server that the proxy reaches
    relay.py          passes the reply on, and a copy to a reader of `replies.py`
"""
