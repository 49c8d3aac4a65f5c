"""Changes from outside: pods, nodes and other objects, the configuration, and leadership.

It changes what is known of the cluster, and applications' queues and states. It grants nothing: it lets the
packages below know, and leaves the rest to the next slice of `run`.
"""
