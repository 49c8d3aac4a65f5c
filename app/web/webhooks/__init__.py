"""What Kubernetes calls: the extender for kube-scheduler, and admission for the API server.

A webhook decodes the call, hands it on and encodes the answer. It decides nothing itself.
"""
