"""Read-only answers. With the engine, they are all that `web` and the simulator's reports may see.

It changes nothing. Views are computed on request, so scheduling never pays for them.
"""
