"""What sits on each node, and the stock scheduler's filters, so that Usher can plan ahead of it.

`cache.NodeCache` is the way in. It works on facts, knows no queue or ask, and changes only itself.

Each predicate has two forms that must agree: one for a single node, in plain Python, and one for all nodes at
once, in numpy columns. Python values are the truth and columns are derived from them.
"""
