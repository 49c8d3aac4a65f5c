"""Who may be a victim, and which victims would make room. `planner` is the way in.

It works on a trial and changes nothing.
"""
