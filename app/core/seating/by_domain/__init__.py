"""Keeping a gang within a topology domain: count by domain, then seat or reserve as usual within one.

It stores nothing: a domain follows from where the members are.
"""
