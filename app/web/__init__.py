"""Everything that Usher serves over HTTP. Each package imports only those below it:

api, webhooks   what people and Prometheus read; what the scheduler and the API server call
observers       what is kept of the journal, for metrics, history and events
http            listeners, requests and replies
"""
