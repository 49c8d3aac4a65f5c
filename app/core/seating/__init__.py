"""Finding a node for each pod of an ask, and reserving nodes for an ask that does not fit yet.

It changes reservations, and lets like pods trade their held nodes. Trial seats are always undone.
"""
