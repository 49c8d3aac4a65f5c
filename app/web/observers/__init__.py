"""What is kept of the past, for metrics, history and events.

An observer follows the core's journal or samples its state, and changes only its own records.
"""
