# promtool test rules prometheus-alerts.test.yml
rule_files: [prometheus-alerts.yml]
evaluation_interval: 15s

tests:
  - name: a wait of over 10 s fires at once
    interval: 15s
    input_series:
      - series: pgsluice_pool_longest_wait_seconds{database="shop", user="web"}
        values: 0 9 0 11 0
    alert_rule_test:
      - {eval_time: 15s, alertname: PgsluiceClientsWaiting, exp_alerts: []}
      - eval_time: 45s
        alertname: PgsluiceClientsWaiting
        exp_alerts:
          - exp_labels: {severity: critical, database: shop, user: web}
            exp_annotations:
              summary: Clients of shop/web keep waiting for a server.
              description: SHOW HOLDERS in the console lists who has the servers.
      - {eval_time: 1m, alertname: PgsluiceClientsWaiting, exp_alerts: []}

  - name: a standing queue fires, and a burst does not
    interval: 15s
    input_series:
      - series: pgsluice_pool_longest_wait_seconds{database="shop", user="web"}
        values: 4 4 0 4+0x8
    alert_rule_test:
      - {eval_time: 15s, alertname: PgsluiceClientsWaiting, exp_alerts: []}
      - {eval_time: 1m, alertname: PgsluiceClientsWaiting, exp_alerts: []}
      - eval_time: 2m
        alertname: PgsluiceClientsWaiting
        exp_alerts:
          - exp_labels: {severity: critical, database: shop, user: web}
            exp_annotations:
              summary: Clients of shop/web keep waiting for a server.
              description: SHOW HOLDERS in the console lists who has the servers.

  - name: one time-out fires, unless it is of an idle client
    interval: 15s
    input_series:
      - series: pgsluice_pool_timeouts_total{database="shop", user="web", cause="query_wait_timeout"}
        values: 7+0x4 8+0x40
      - series: pgsluice_pool_timeouts_total{database="shop", user="web", cause="client_idle_timeout"}
        values: 0+1x45
    alert_rule_test:
      - {eval_time: 1m, alertname: PgsluiceTimeouts, exp_alerts: []}
      - eval_time: 2m
        alertname: PgsluiceTimeouts
        exp_alerts:
          - exp_labels: {severity: warning, database: shop, user: web, cause: query_wait_timeout}
            exp_annotations:
              summary: query_wait_timeout ran out in shop/web.
              description: The pooler's log names the clients.
      - {eval_time: 8m, alertname: PgsluiceTimeouts, exp_alerts: []}

  - name: a refusal fires, and a restart does not
    interval: 15s
    input_series:
      - series: pgsluice_pool_refusals_total{database="shop", user="web", cause="overload"}
        values: 9 9 0 0 0 3 3 3 3
    alert_rule_test:
      - {eval_time: 1m, alertname: PgsluiceRefusals, exp_alerts: []}
      - eval_time: 2m
        alertname: PgsluiceRefusals
        exp_alerts:
          - exp_labels: {severity: warning, database: shop, user: web, cause: overload}
            exp_annotations:
              summary: "shop/web refused clients: overload."
              description: The pooler's log names the clients.

  - name: a pool must stay full
    interval: 15s
    input_series:
      - series: pgsluice_pool_full{database="shop", user="web"}
        values: 1+0x10 0 1+0x30
    alert_rule_test:
      - {eval_time: 6m, alertname: PgsluicePoolAtLimit, exp_alerts: []}
      - eval_time: 9m
        alertname: PgsluicePoolAtLimit
        exp_alerts:
          - exp_labels: {severity: warning, database: shop, user: web}
            exp_annotations:
              summary: Every server of shop/web has been lent for 5 minutes.
              description: Before raising pool_size, ask pgsluice doctor for the cause.

  - name: a long hold fires until it ends
    interval: 15s
    input_series:
      - series: pgsluice_pool_longest_hold_seconds{database="shop", user="web"}
        values: 0+15x6 0
    alert_rule_test:
      - {eval_time: 1m, alertname: PgsluiceLongHold, exp_alerts: []}
      - eval_time: 90s
        alertname: PgsluiceLongHold
        exp_alerts:
          - exp_labels: {severity: warning, database: shop, user: web}
            exp_annotations:
              summary: A client of shop/web has held a server for over a minute.
              description: SHOW HOLDERS in the console names it.
      - {eval_time: 105s, alertname: PgsluiceLongHold, exp_alerts: []}

  - name: connecting must keep failing
    interval: 15s
    input_series:
      - series: pgsluice_pool_connect_failures_total{database="shop", user="web", cause="unreachable"}
        values: 0 5+0x15 5+5x20
    alert_rule_test:
      - {eval_time: 3m, alertname: PgsluiceServerUnreachable, exp_alerts: []}
      - eval_time: 8m
        alertname: PgsluiceServerUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, database: shop, user: web, cause: unreachable}
            exp_annotations:
              summary: pgsluice cannot connect to the server of shop.
              description: The pooler's log says why.

  - name: clients must stay near their limit
    interval: 15s
    input_series:
      - series: pgsluice_clients
        values: 80+0x24 95+0x24
      - series: pgsluice_max_clients
        values: 100+0x49
    alert_rule_test:
      - {eval_time: 6m, alertname: PgsluiceClientsNearLimit, exp_alerts: []}
      - eval_time: 12m
        alertname: PgsluiceClientsNearLimit
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 90% of max_client_conn is in use.
              description: Raise it, or shrink the applications' own pools.
