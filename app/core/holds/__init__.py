"""From a grant to the Binding: holds, waking their pods, lapses, and the bind itself.

It changes an ask's hold and backoff, and what is known of each pod's dealings with the stock scheduler.
"""
