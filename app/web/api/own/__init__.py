"""Usher's own routes, under /usher/v1, for the dashboard and the command line."""
