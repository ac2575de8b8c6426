# promtool test rules deploy/prometheus/rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: one replica down is a warning, and all of them a page
    interval: 1m
    input_series:
      - {series: 'up{job="stipule", instance="a"}', values: 1 0x30}
      - {series: 'up{job="stipule", instance="b"}', values: 1x19 0x11}
    alert_rule_test:
      - {eval_time: 15m, alertname: StipuleDown, exp_alerts: []}
      - eval_time: 15m
        alertname: StipuleReplicaDown
        exp_alerts:
          - exp_labels: {job: stipule, instance: a, severity: warning}
            exp_annotations: {summary: "stipule at a is down, while another process still answers."}
      - {eval_time: 23m, alertname: StipuleReplicaDown, exp_alerts: []}
      - eval_time: 23m
        alertname: StipuleDown
        exp_alerts: &down
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No stipule process answers, so no contract is being checked."}

  - name: a target that has vanished is down
    interval: 1m
    alert_rule_test:
      - {eval_time: 3m, alertname: StipuleDown, exp_alerts: *down}

  - name: a receiver that refuses or never answers is told of, and one that recovers is not
    interval: 1m
    input_series:
      - {series: 'stipule_notifications_total{receiver="refusing", result="failed"}', values: 0 1x10}
      - {series: 'stipule_notifications_total{receiver="dead", result="retried"}', values: 0+2x10}
      - {series: 'stipule_notifications_total{receiver="busy", result="retried"}', values: 0+2x10}
      - {series: 'stipule_notifications_total{receiver="busy", result="sent"}', values: 0+1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: StipuleNotificationsFailing
        exp_alerts:
          - exp_labels: {receiver: refusing, severity: critical}
            exp_annotations: {summary: stipule cannot deliver to refusing. The cause is in monitor.notifications.}
          - exp_labels: {receiver: dead, severity: critical}
            exp_annotations: {summary: stipule cannot deliver to dead. The cause is in monitor.notifications.}

  - name: a wavering breach on two replicas is one alert, and one in shadow mode is none
    interval: 1m
    input_series:
      - series: stipule_slo_status{instance="a", contract="orders", slo="id.type", severity="critical", status="breached"}
        values: 0 1 0 0 1 0x10
      - series: stipule_slo_status{instance="b", contract="orders", slo="id.type", severity="critical", status="breached"}
        values: 0 1 0 0 1 0x10
      - series: stipule_slo_status{instance="a", contract="trial", slo="id.type", severity="critical", status="breached"}
        values: 1x15
      - &orders
        series: stipule_contract_info{instance="a", contract="orders", owner="shop", oncall="@shop", mode="monitor"}
        values: 1x400
      - series: stipule_contract_info{instance="b", contract="orders", owner="shop", oncall="@shop", mode="monitor"}
        values: 1x15
      - {series: 'stipule_contract_info{instance="a", contract="trial", mode="shadow"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 0m, alertname: StipuleObjectiveBreached, exp_alerts: []}
      - eval_time: 3m
        alertname: StipuleObjectiveBreached
        exp_alerts:
          - exp_labels: {contract: orders, slo: id.type, severity: critical, owner: shop, oncall: "@shop"}
            exp_annotations: {summary: "orders: id.type is breached."}
      - {eval_time: 10m, alertname: StipuleObjectiveBreached, exp_alerts: []}

  - name: an outage is one alert
    interval: 1m
    input_series:
      - {series: 'stipule_slo_status{contract="orders", slo="source.readable", status="breached"}', values: 0 1}
      - {series: 'stipule_slo_status{contract="refunds", slo="source.readable", status="breached"}', values: 0 1}
      - {series: 'stipule_contract_info{contract="refunds", mode="monitor"}', values: 1 1}
      - *orders
    alert_rule_test:
      - {eval_time: 0m, alertname: StipuleSourceUnreadable, exp_alerts: []}
      - {eval_time: 1m, alertname: StipuleObjectiveBreached, exp_alerts: []}
      - eval_time: 1m
        alertname: StipuleSourceUnreadable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: stipule cannot read the topics of some contracts. The cause is in monitor.slos.}

  - name: an objective with a budget alerts on how fast that burns
    interval: 1m
    input_series:
      - {series: 'stipule_slo_value{contract="orders", slo="sla.validity"}', values: 1x239 0.9x14 1x140}
      - {series: 'stipule_slo_target{contract="orders", slo="sla.validity"}', values: 0.999x400}
      - {series: 'stipule_error_budget_remaining_ratio{contract="orders", slo="sla.validity"}', values: 0.5x400}
      - series: stipule_slo_status{contract="orders", slo="sla.validity", severity="critical", status="breached"}
        values: 0x239 1x14 0x140
      - *orders
    alert_rule_test:
      - {eval_time: 243m, alertname: StipuleBudgetBurningFast, exp_alerts: []}
      - {eval_time: 252m, alertname: StipuleObjectiveBreached, exp_alerts: []}
      - eval_time: 252m
        alertname: StipuleBudgetBurningFast
        exp_alerts:
          - exp_labels: {contract: orders, slo: sla.validity, severity: critical, owner: shop, oncall: "@shop"}
            exp_annotations: {summary: "orders: sla.validity will use up its error budget within days."}
      - {eval_time: 290m, alertname: StipuleBudgetBurningFast, exp_alerts: []}
      - eval_time: 320m
        alertname: StipuleBudgetBurningSlowly
        exp_alerts:
          - exp_labels: {contract: orders, slo: sla.validity, severity: warning, owner: shop, oncall: "@shop"}
            exp_annotations: {summary: "orders: sla.validity will use up its error budget before the period ends."}

  - name: the budget of a null rate is burnt by NULLs, and not by their absence
    interval: 1m
    input_series:
      - {series: 'stipule_slo_value{contract="orders", slo="email.null_rate"}', values: 0x239 0.9x160}
      - {series: 'stipule_slo_target{contract="orders", slo="email.null_rate"}', values: 0.01x400}
      - {series: 'stipule_error_budget_remaining_ratio{contract="orders", slo="email.null_rate"}', values: 0.5x400}
      - *orders
    alert_rule_test:
      - {eval_time: 230m, alertname: StipuleBudgetBurningFast, exp_alerts: []}
      - {eval_time: 230m, alertname: StipuleBudgetBurningSlowly, exp_alerts: []}
      - eval_time: 255m
        alertname: StipuleBudgetBurningFast
        exp_alerts:
          - exp_labels: {contract: orders, slo: email.null_rate, severity: critical, owner: shop, oncall: "@shop"}
            exp_annotations: {summary: "orders: email.null_rate will use up its error budget within days."}
