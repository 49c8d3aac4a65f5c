"""Why a pod waits, who is before it, what would start it, and when it will.

It changes nothing.
"""
