# Generated from the shop's alert rules by `python -m warroom.observability.prometheus_rules`.
groups:
- name: warroom
  rules:
  - alert: ServiceDown
    expr: max by (service) (warroom_stack_instances_down{service="edge"}) > 0 or absent(warroom_stack_instances_down{service="edge"})
    labels:
      severity: page
      service: edge
    annotations:
      summary: 'instances_down is missing or above 0: instances that should serve and do not answer'
  - alert: ServiceDown
    expr: max by (service) (warroom_stack_instances_down{service="gateway"}) > 0 or absent(warroom_stack_instances_down{service="gateway"})
    labels:
      severity: page
      service: gateway
    annotations:
      summary: 'instances_down is missing or above 0: instances that should serve and do not answer'
  - alert: ServiceDown
    expr: max by (service) (warroom_stack_instances_down{service="auth"}) > 0 or absent(warroom_stack_instances_down{service="auth"})
    labels:
      severity: page
      service: auth
    annotations:
      summary: 'instances_down is missing or above 0: instances that should serve and do not answer'
  - alert: ServiceDown
    expr: max by (service) (warroom_stack_instances_down{service="payments"}) > 0 or absent(warroom_stack_instances_down{service="payments"})
    labels:
      severity: page
      service: payments
    annotations:
      summary: 'instances_down is missing or above 0: instances that should serve and do not answer'
  - alert: ServiceDown
    expr: max by (service) (warroom_stack_instances_down{service="worker"}) > 0 or absent(warroom_stack_instances_down{service="worker"})
    labels:
      severity: page
      service: worker
    annotations:
      summary: 'instances_down is missing or above 0: instances that should serve and do not answer'
  - alert: ServiceDown
    expr: max by (service) (warroom_stack_instances_down{service="cache"}) > 0 or absent(warroom_stack_instances_down{service="cache"})
    labels:
      severity: page
      service: cache
    annotations:
      summary: 'instances_down is missing or above 0: instances that should serve and do not answer'
  - alert: ServiceDown
    expr: max by (service) (warroom_stack_instances_down{service="db"}) > 0 or absent(warroom_stack_instances_down{service="db"})
    labels:
      severity: page
      service: db
    annotations:
      summary: 'instances_down is missing or above 0: instances that should serve and do not answer'
  - alert: ServiceDown
    expr: max by (service) (warroom_stack_instances_down{service="replica"}) > 0 or absent(warroom_stack_instances_down{service="replica"})
    labels:
      severity: page
      service: replica
    annotations:
      summary: 'instances_down is missing or above 0: instances that should serve and do not answer'
  - alert: HighErrorRate
    expr: max by (service) (warroom_stack_error_rate{service="edge"}) > 0.02 or (absent(warroom_stack_error_rate{service="edge"}) unless on (service) warroom_stack_instances_down{service="edge"} > 0)
    labels:
      severity: page
      service: edge
    annotations:
      summary: 'error_rate is missing or above 0.02: share of requests that failed'
  - alert: HighErrorRate
    expr: max by (service) (warroom_stack_error_rate{service="gateway"}) > 0.02 or (absent(warroom_stack_error_rate{service="gateway"}) unless on (service) warroom_stack_instances_down{service="gateway"} > 0)
    labels:
      severity: page
      service: gateway
    annotations:
      summary: 'error_rate is missing or above 0.02: share of requests that failed'
  - alert: HighErrorRate
    expr: max by (service) (warroom_stack_error_rate{service="auth"}) > 0.02 or (absent(warroom_stack_error_rate{service="auth"}) unless on (service) warroom_stack_instances_down{service="auth"} > 0)
    labels:
      severity: page
      service: auth
    annotations:
      summary: 'error_rate is missing or above 0.02: share of requests that failed'
  - alert: HighErrorRate
    expr: max by (service) (warroom_stack_error_rate{service="payments"}) > 0.02 or (absent(warroom_stack_error_rate{service="payments"}) unless on (service) warroom_stack_instances_down{service="payments"} > 0)
    labels:
      severity: page
      service: payments
    annotations:
      summary: 'error_rate is missing or above 0.02: share of requests that failed'
  - alert: HighErrorRate
    expr: max by (service) (warroom_stack_error_rate{service="worker"}) > 0.02 or (absent(warroom_stack_error_rate{service="worker"}) unless on (service) warroom_stack_instances_down{service="worker"} > 0)
    labels:
      severity: page
      service: worker
    annotations:
      summary: 'error_rate is missing or above 0.02: share of requests that failed'
  - alert: ConnectionsExhausted
    expr: max by (service) (warroom_stack_connections_percent{service="db"}) > 90 or (absent(warroom_stack_connections_percent{service="db"}) unless on (service) warroom_stack_instances_down{service="db"} > 0)
    labels:
      severity: page
      service: db
    annotations:
      summary: 'connections_percent is missing or above 90: share of connection slots taken'
  - alert: DatabaseHot
    expr: max by (service) (warroom_stack_buffers_per_query{service="db"}) > 100 or (absent(warroom_stack_buffers_per_query{service="db"}) unless on (service) warroom_stack_instances_down{service="db"} > 0)
    labels:
      severity: page
      service: db
    annotations:
      summary: 'buffers_per_query is missing or above 100: buffers that the heaviest query reads a call'
  - alert: StorageFilling
    expr: max by (service) (warroom_stack_wal_kept_mb{service="db"}) > 8 or (absent(warroom_stack_wal_kept_mb{service="db"}) unless on (service) warroom_stack_instances_down{service="db"} > 0)
    labels:
      severity: page
      service: db
    annotations:
      summary: 'wal_kept_mb is missing or above 8: MB of WAL that cannot be removed'
  - alert: ReplicationLag
    expr: max by (service) (warroom_stack_lag_bytes{service="replica"}) > 0 or (absent(warroom_stack_lag_bytes{service="replica"}) unless on (service) warroom_stack_instances_down{service="replica"} > 0)
    labels:
      severity: page
      service: replica
    annotations:
      summary: 'lag_bytes is missing or above 0: bytes of WAL that the replica has not replayed'
  - alert: QueueBacklog
    expr: max by (service) (warroom_stack_queue_depth{service="cache"}) > 5 or (absent(warroom_stack_queue_depth{service="cache"}) unless on (service) warroom_stack_instances_down{service="cache"} > 0)
    labels:
      severity: page
      service: cache
    annotations:
      summary: 'queue_depth is missing or above 5: messages waiting after the workers'' turn'
  - alert: WebhooksOverdue
    expr: max by (service) (warroom_stack_webhooks_overdue{service="worker"}) > 0 or (absent(warroom_stack_webhooks_overdue{service="worker"}) unless on (service) warroom_stack_instances_down{service="worker"} > 0)
    labels:
      severity: page
      service: worker
    annotations:
      summary: 'webhooks_overdue is missing or above 0: webhooks that merchants still wait for'
  - alert: RefundsOverdue
    expr: max by (service) (warroom_stack_refunds_overdue{service="worker"}) > 0 or (absent(warroom_stack_refunds_overdue{service="worker"}) unless on (service) warroom_stack_instances_down{service="worker"} > 0)
    labels:
      severity: page
      service: worker
    annotations:
      summary: 'refunds_overdue is missing or above 0: refunds that have not reached the provider'
  - alert: PayoutsOverdue
    expr: max by (service) (warroom_stack_payouts_overdue{service="worker"}) > 0 or (absent(warroom_stack_payouts_overdue{service="worker"}) unless on (service) warroom_stack_instances_down{service="worker"} > 0)
    labels:
      severity: page
      service: worker
    annotations:
      summary: 'payouts_overdue is missing or above 0: payouts that have not reached the provider'
  - alert: HighMemory
    expr: max by (service) (warroom_stack_heap_used_percent{service="worker"}) > 90 or (absent(warroom_stack_heap_used_percent{service="worker"}) unless on (service) warroom_stack_instances_down{service="worker"} > 0)
    labels:
      severity: page
      service: worker
    annotations:
      summary: 'heap_used_percent is missing or above 90: share of the memory budget in use'
  - alert: HighCpu
    expr: max by (service) (warroom_stack_busy_processes{service="gateway"}) > 0 or (absent(warroom_stack_busy_processes{service="gateway"}) unless on (service) warroom_stack_instances_down{service="gateway"} > 0)
    labels:
      severity: page
      service: gateway
    annotations:
      summary: 'busy_processes is missing or above 0: processes that run without pause'
  - alert: HighCpu
    expr: max by (service) (warroom_stack_busy_processes{service="auth"}) > 0 or (absent(warroom_stack_busy_processes{service="auth"}) unless on (service) warroom_stack_instances_down{service="auth"} > 0)
    labels:
      severity: page
      service: auth
    annotations:
      summary: 'busy_processes is missing or above 0: processes that run without pause'
  - alert: HighCpu
    expr: max by (service) (warroom_stack_busy_processes{service="payments"}) > 0 or (absent(warroom_stack_busy_processes{service="payments"}) unless on (service) warroom_stack_instances_down{service="payments"} > 0)
    labels:
      severity: page
      service: payments
    annotations:
      summary: 'busy_processes is missing or above 0: processes that run without pause'
  - alert: HighCpu
    expr: max by (service) (warroom_stack_busy_processes{service="worker"}) > 0 or (absent(warroom_stack_busy_processes{service="worker"}) unless on (service) warroom_stack_instances_down{service="worker"} > 0)
    labels:
      severity: page
      service: worker
    annotations:
      summary: 'busy_processes is missing or above 0: processes that run without pause'
  - alert: ClientErrors
    expr: max by (service) (warroom_stack_rejections{service="edge"}) > 2 or (absent(warroom_stack_rejections{service="edge"}) unless on (service) warroom_stack_instances_down{service="edge"} > 0)
    labels:
      severity: warning
      service: edge
    annotations:
      summary: 'rejections is missing or above 2: requests turned away with a 4xx'
  - alert: ProviderErrors
    expr: max by (service) (warroom_stack_provider_errors{service="payments"}) > 0 or (absent(warroom_stack_provider_errors{service="payments"}) unless on (service) warroom_stack_instances_down{service="payments"} > 0)
    labels:
      severity: warning
      service: payments
    annotations:
      summary: 'provider_errors is missing or above 0: failed calls to the provider'
  - alert: ProviderErrors
    expr: max by (service) (warroom_stack_provider_errors{service="worker"}) > 0 or (absent(warroom_stack_provider_errors{service="worker"}) unless on (service) warroom_stack_instances_down{service="worker"} > 0)
    labels:
      severity: warning
      service: worker
    annotations:
      summary: 'provider_errors is missing or above 0: failed calls to the provider'
  - alert: CacheMemory
    expr: max by (service) (warroom_stack_maxmemory_percent{service="cache"}) > 80 or (absent(warroom_stack_maxmemory_percent{service="cache"}) unless on (service) warroom_stack_instances_down{service="cache"} > 0)
    labels:
      severity: warning
      service: cache
    annotations:
      summary: 'maxmemory_percent is missing or above 80: share of maxmemory in use'
