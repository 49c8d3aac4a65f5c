"""The loop, the answers to the webhooks, gates, pending pods' events and the audit.

It decides what happens next, and does it through the verbs of the packages below.
"""
