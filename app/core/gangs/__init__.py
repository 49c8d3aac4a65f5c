"""A gang's life: its roster, placeholders, start, swaps and giving up. Also where a waiting pod queues.

It changes gangs, their stand-ins and placeholders, and makes asks.
"""
