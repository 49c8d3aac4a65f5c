"""Choosing victims and evicting them: for a guarantee, a priority, a DaemonSet pod or a lowered max.

It changes plans, evictions in flight, disruption budgets' counts and each ask's record of its victims. The
planner changes nothing. It does not import `gangs`.
"""
