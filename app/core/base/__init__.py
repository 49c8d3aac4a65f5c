"""Containers, timers, sliced jobs and the journal. They know nothing of scheduling.

Each changes only itself.
"""
