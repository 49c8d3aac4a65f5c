"""A gang's life: its pods and size, placeholders, start, swaps and end. Also where a waiting pod queues.

It changes gangs, their stand-ins and placeholders, and makes asks. `joining` takes in pods, and
`life_cycle.review` does whatever is due.
"""
