"""The model proxy: it reports conversations as events, and enforces the workers' decisions.

route.py          one request, from the client to the upstream and back
upstream.py       the only server that it reaches
apis/             what differs between the APIs; `history/readers` parses them
conversation.py   a request's messages, read from the end
ids.py            the ids that a request gives
threads.py        which session a request belongs to, and what is new in it
links.py          the replies that later requests may continue
exchange.py       the events of one request and its reply
enforcement.py    the decision in force
"""
