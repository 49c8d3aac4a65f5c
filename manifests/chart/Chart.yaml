apiVersion: v2
name: usher
description: Queues, fair share, gangs and preemption for a stock kube-scheduler
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
