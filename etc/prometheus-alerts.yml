# Prometheus alert rules for pgsluice: name this file under rule_files.
# After a change, run: promtool test rules prometheus-alerts.test.yml
groups:
  - name: pgsluice
    rules:
      # One long wait, or a queue that stands although each wait is cut short.
      - alert: PgsluiceClientsWaiting
        expr: >
          pgsluice_pool_longest_wait_seconds > 10
          or min_over_time(pgsluice_pool_longest_wait_seconds[1m]) > 0.5
          and pgsluice_pool_longest_wait_seconds offset 1m > 0.5
        labels:
          severity: critical
        annotations:
          summary: Clients of {{ $labels.database }}/{{ $labels.user }} keep waiting for a server.
          description: SHOW HOLDERS in the console lists who has the servers.

      # Closing a client that does nothing is housekeeping.
      - alert: PgsluiceTimeouts
        expr: increase(pgsluice_pool_timeouts_total{cause!="client_idle_timeout"}[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.cause }} ran out in {{ $labels.database }}/{{ $labels.user }}."
          description: The pooler's log names the clients.

      - alert: PgsluiceRefusals
        expr: increase(pgsluice_pool_refusals_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.database }}/{{ $labels.user }} refused clients: {{ $labels.cause }}."
          description: The pooler's log names the clients.

      - alert: PgsluicePoolAtLimit
        expr: pgsluice_pool_full > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Every server of {{ $labels.database }}/{{ $labels.user }} has been lent for 5 minutes.
          description: Before raising pool_size, ask pgsluice doctor for the cause.

      - alert: PgsluiceLongHold
        expr: pgsluice_pool_longest_hold_seconds > 60
        labels:
          severity: warning
        annotations:
          summary: A client of {{ $labels.database }}/{{ $labels.user }} has held a server for over a minute.
          description: SHOW HOLDERS in the console names it.

      - alert: PgsluiceServerUnreachable
        expr: increase(pgsluice_pool_connect_failures_total{cause=~"unreachable|server_connect_timeout"}[1m]) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: pgsluice cannot connect to the server of {{ $labels.database }}.
          description: The pooler's log says why.

      - alert: PgsluiceClientsNearLimit
        expr: pgsluice_clients / pgsluice_max_clients > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Over 90% of max_client_conn is in use.
          description: Raise it, or shrink the applications' own pools.
