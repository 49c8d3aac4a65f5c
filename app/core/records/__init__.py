"""Pods, applications, gangs, asks, queues and their accounts, and the rules that need only those.

It changes the queue tree and nothing else. Every other field says which package writes it. The records point
at each other, so their modules import each other for types alone.
"""
