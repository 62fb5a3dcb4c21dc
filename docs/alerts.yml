# Example alert rules for Prometheus. They expect the lines to be scraped under job_name: culler.
groups:
  - name: culler
    rules:
      - alert: CullerUnreachable
        expr: up{job="culler"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          remedy: "Check its power and network, then run systemctl status culler on it."

      - alert: CullerNotSorting
        expr: culler_state{state=~"fault|starting"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not sorting: its state is {{ $labels.state }}"
          remedy: "Its console names the cause and the remedy."

      - alert: CullerDegraded
        expr: culler_concern{state="degraded"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is degraded: {{ $labels.part }}"
          remedy: "Its console names the cause and the remedy."

      - alert: CullerMissingRejects
        expr: |
          sum without (fate) (rate(culler_fruit_total{fate="missed"}[5m]))
            / sum without (fate) (rate(culler_fruit_total{fate=~"missed|rejected"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} misses {{ $value | humanizePercentage }} of its rejects"
          remedy: "culler_missed_fruit_total gives the cause."

      - alert: CullerRejectRateHigh
        expr: |
          sum without (fate) (rate(culler_lane_fruit_total{fate="rejected"}[10m]))
            / sum without (fate) (rate(culler_lane_fruit_total[10m])) > 0.4
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Lane {{ $labels.lane }} of {{ $labels.instance }} rejects {{ $value | humanizePercentage }}"
          remedy: "Look at the rejected fruit under Review, then at the lens and the lights."

      - alert: CullerLatencyNearBudget
        expr: histogram_quantile(0.99, rate(culler_latency_seconds_bucket[5m])) / culler_latency_budget_seconds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its time budget"
          remedy: "Check its cooling and what else runs on it, then run culler check."

      - alert: CullerValveWorn
        # Set this to the rated life of your valves or relays.
        expr: culler_valve_cycles_total > 50e6
        labels: {severity: info}
        annotations:
          summary: "Output {{ $labels.output }} of {{ $labels.instance }} has opened {{ $value | humanize }} times"
          remedy: "Plan to replace it."
