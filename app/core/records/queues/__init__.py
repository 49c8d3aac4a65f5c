"""The queue tree, its accounts and meters, and the rules of placement and quota.

It changes the tree and nothing else. Every other field says which package writes it.
"""
