"""What `usher demo` shows: a cluster of real programs, a story to tell about it, and a live board."""
