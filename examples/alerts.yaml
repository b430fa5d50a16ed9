# Copied from deploy/chart/files by `make manifests`.
# Prometheus alert rules for `tephra run --listen` and `tephra bridge --listen`. Each has a section in docs/guides/runbook.md.
# The rules expect two scrape jobs for each cluster. The daemons' job is named tephra or tephra-SOMETHING, and the
# bridges' job has the same name plus -bridge. A job whose targets have all gone counts as down for a day.
groups:
  - name: tephra
    rules:
      - alert: TephraNoLeader
        expr: >-
          max by (job) (tephra_leader) == 0
          or (group by (job) (present_over_time(up{job=~"tephra.*", job!~".*-bridge"}[1d])) unless on (job) tephra_leader)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No daemon is the leader, so nothing is scheduled."}
      - alert: TephraRedisUnreachable
        expr: tephra_redis_up == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot use Redis."}
      - alert: TephraCommitsBlocked
        expr: tephra_redis_full == 1 or tephra_replicas_short == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Scheduling is blocked, because Redis is full or too few replicas are in sync."}
      - alert: TephraLagging
        expr: max by (job) (tephra_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The oldest change has waited {{ $value | humanizeDuration }} for a scheduling session."}
      - alert: TephraSlowSessions
        expr: histogram_quantile(0.9, sum by (job, le) (rate(tephra_session_seconds_bucket[15m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "More than 10% of scheduling sessions take longer than 5 s."}
      - alert: TephraSearchesBehind
        expr: max by (job) (tephra_searches_behind_seconds) > 60
        labels: {severity: warning}
        annotations: {summary: "Searches for victims have been behind for {{ $value | humanizeDuration }}, so preemption and reclaim are delayed."}
      - alert: TephraLeaderFlapping
        expr: sum by (job) (increase(tephra_terms_total[30m])) > 5
        labels: {severity: warning}
        annotations: {summary: "The leader has changed more than five times in half an hour."}
      - alert: TephraLogLost
        # A daemon that finds the loss as it starts has a series that begins above 0, and so never increases.
        expr: increase(tephra_log_losses_total[1h]) > 0 or (tephra_log_losses_total > 0 unless tephra_log_losses_total offset 1h)
        labels: {severity: critical}
        annotations: {summary: "Redis has lost acknowledged sessions."}
      - alert: TephraRedisUnsafe
        expr: max by (job, setting) (tephra_redis_unsafe) == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The Redis setting {{ $labels.setting }} puts the log at risk."}
      - alert: TephraRetentionFailing
        expr: tephra_retention_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot archive or trim the log."}
      - alert: TephraConfigRefused
        expr: tephra_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has an invalid configuration file. It uses the last valid one, and would not restart."}
      - alert: TephraChangesSkipped
        expr: increase(tephra_changes_skipped_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A producer is sending malformed changes, which are skipped."}
      - alert: TephraFault
        expr: increase(tephra_faults_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Tephra caught an internal error and undid the affected decisions."}
      - alert: TephraPluginFailing
        expr: increase(tephra_plugin_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A Python plugin has raised an exception, or returned a value of the wrong type."}
      - alert: TephraPluginMissing
        expr: tephra_plugins_missing > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot load a configured plugin, so it schedules nothing while it is the leader."}
      - alert: TephraConsumerBehind
        expr: max by (job, consumer) (tephra_consumer_lag_sessions) > 1000 or max by (job, consumer) (tephra_consumer_dead_letters) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The consumer {{ $labels.consumer }} is far behind, or has dead letters."}
      - alert: TephraKeysLost
        expr: increase(tephra_keys_lost_total[1h]) > 0
        labels: {severity: critical}
        annotations: {summary: "Keys of the log were deleted from Redis, and {{ $labels.instance }} has written them again."}
      - alert: TephraNewerFormat
        expr: max by (job) (tephra_newer_format) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The log has an entry of a newer format version, so nothing is scheduled."}
      - alert: TephraIdsAhead
        expr: max by (job) (tephra_ids_ahead_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The newest change has an id {{ $value | humanizeDuration }} in the future."}
      - alert: TephraSourceAbandoned
        expr: increase(tephra_sources_abandoned_total[30m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A source paused scheduling with a sync, batch or lost watch until --sync-timeout ended the wait."}
  - name: tephra-bridge
    rules:
      - alert: TephraNoBridge
        expr: >-
          max by (job) (tephra_bridge_leader) == 0
          or (group by (job) (present_over_time(up{job=~"tephra.*-bridge"}[1d])) unless on (job) tephra_bridge_leader)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No bridge holds the lease, so Tephra neither sees nor binds new pods."}
      - alert: TephraBridgeNotReady
        expr: tephra_bridge_leader == 1 and tephra_bridge_ready == 0 and tephra_bridge_other_scheduler == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot watch the cluster, so scheduling is paused."}
      - alert: TephraBridgeWithoutDaemon
        expr: tephra_bridge_leader == 1 and tephra_bridge_daemon_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} finds no leading daemon for its cluster, so nothing is scheduled."}
      - alert: TephraOtherScheduler
        expr: tephra_bridge_leader == 1 and tephra_bridge_other_scheduler == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} refuses to act, since another scheduler serves the same pods."}
      - alert: TephraBridgeModesDiffer
        expr: max by (job) (tephra_bridge_acts) != min by (job) (tephra_bridge_acts)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Only some bridges run with --act. While a bridge without it holds the lease, no pod is bound."}
      - alert: TephraBridgeRequestsFailing
        expr: >-
          sum by (job) (rate(tephra_bridge_requests_total{code=~"401|403|5.."}[10m]))
          / sum by (job) (rate(tephra_bridge_requests_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The API server denies or fails {{ $value | humanizePercentage }} of the bridge's requests."}
      - alert: TephraDecisionsRefused
        expr: >-
          sum by (job, type) (rate(tephra_bridge_effects_total{result="refused"}[10m]))
          / sum by (job, type) (rate(tephra_bridge_effects_total[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the {{ $labels.type }} decisions are refused."}
      - alert: TephraDevicePluginSilent
        expr: increase(tephra_bridge_handshake_timeouts_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A node's GPU device plugin has not served a pod in time."}
