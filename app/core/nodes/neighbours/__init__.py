"""Filters that depend on which other pods are where, and the counts that they rest on.

It changes only those counts. `nodes.cache` is the way in.
"""
