"""The state, and the only writer of its totals.

It changes which pods and applications exist, where each pod takes room, and every sum over them: on nodes,
applications, accounts and queues. It decides nothing: the packages above say what to book.
"""
