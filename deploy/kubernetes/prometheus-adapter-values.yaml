# Values for the prometheus-adapter chart. Images wait in the gateway's batcher, which keeps
# Triton's own queue short, so the gateway's queue time is the one that shows load.
rules:
  external:
    - seriesQuery: gateway_stage_seconds_count{stage="queue",namespace!=""}
      resources:
        overrides:
          namespace: { resource: namespace }
      name: { as: mean_queue_seconds }
      metricsQuery: >-
        sum(rate(gateway_stage_seconds_sum{stage="queue",<<.LabelMatchers>>}[2m]))
        / clamp_min(sum(rate(gateway_stage_seconds_count{stage="queue",<<.LabelMatchers>>}[2m])), 0.001)
