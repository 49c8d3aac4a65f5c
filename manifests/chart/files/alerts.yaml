# Prometheus rules. They expect every replica to be scraped, in a job named `usher`.
# docs/troubleshooting.md says what to do about each alert.
groups:
  - name: usher
    rules:
      - alert: UsherNotScheduling
        expr: absent(usher_leading{job="usher"} * usher_ready{job="usher"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Usher replica is both ready and leading, so no pod is being scheduled.
      - alert: UsherNothingBound
        expr: usher_neglected_pods > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: kube-scheduler has not come for {{ $value }} pods, so nothing is being bound.
      - alert: UsherTaskDied
        expr: usher_dead_tasks > 0
        labels: {severity: critical}
        annotations:
          summary: A background task of {{ $labels.instance }} has died, and only a restart will help.
      - alert: UsherWatchStale
        expr: usher_watch_stale == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The view that {{ $labels.instance }} has of {{ $labels.watch }} is out of date.
      - alert: UsherConfigurationRefused
        expr: usher_configuration_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The latest queue configuration was refused, and an older one is in force.
      - alert: UsherConfigurationDoubtful
        expr: usher_configuration_warnings > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The queue configuration in force has warnings, so a limit may not be what was meant.
      - alert: UsherNodesNotReady
        expr: max by (job) (usher_nodes{state="not_ready"}) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} nodes are not ready, so the queues share less than the cluster's capacity."
      - alert: UsherInternalError
        expr: increase(usher_drift_repairs_total[15m]) + increase(usher_core_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Usher on {{ $labels.instance }} has met a fault of its own. Its log has the details.
      - alert: UsherSlowWebhooks
        expr: >-
          histogram_quantile(0.99, rate(usher_webhook_duration_seconds_bucket{verb!="bind"}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One {{ $labels.verb }} call in a hundred takes more than 250 ms.
      - alert: UsherHoldsLapsing
        expr: sum by (job, cause) (rate(usher_lapsed_holds_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Room that Usher grants keeps going unused ({{ $labels.cause }}).
      - alert: UsherPodsCannotStart
        expr: >-
          max by (job, reason) (usher_waiting_pods{reason=~"Unplaced|QueueClosed|TooLargeForQuota|RunTimeTooLong|PastLimit|GangRefused|GangMisdeclared|TopologyMisdeclared|MissingClaim|UnusableClaim|UnusableDeviceClaim"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Pods will wait until someone changes them or the queues ({{ $labels.reason }}).
      - alert: UsherQueueStarved
        expr: >-
          max by (job, queue, resource) (
            yunikorn_queue_resource{state="allocated"}
            + ignoring (state) (yunikorn_queue_resource{state="pending"} > 0)
            <= ignoring (state) yunikorn_queue_resource{state="guaranteed"}
          ) unless on (job, queue) usher_queue_state{state!="open"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pods wait in {{ $labels.queue }}, although its guarantee of {{ $labels.resource }} covers them.
      - alert: UsherQueuePaused
        expr: max by (job) (usher_waiting_pods{reason="QueuePaused"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Pods have been waiting in a paused queue for half an hour.
      - alert: UsherUsageHistoryUnsaved
        expr: max by (job, cause) (usher_usage_history_unsaved{cause!="forbidden"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The usage history is not being saved ({{ $labels.cause }}), so a restart would lose it.
