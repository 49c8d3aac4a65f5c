"""The read API: Usher's own routes, YuniKorn's, metrics, snapshots, the probes and the dashboard.

`routes` puts them together. They read the core and the observers, and change neither.
"""
