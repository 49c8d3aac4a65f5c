"""Who is tried next: asks in lanes, lanes in fair order, and parked lanes with what would wake them.

It changes lanes, and which lane an ask is in. It grants nothing and books nothing.
"""
