"""HTTP plumbing: listeners, authentication, reading requests, and writing replies of any size.

It has no routes, and changes nothing in the core.
"""
