# Prometheus alert rules for `tephra run --listen` and `tephra bridge --listen`. Each has a section in docs/guides/runbook.md.
# They take two scrape jobs for each cluster: tephra or tephra-SOMETHING for its daemons, and that name with -bridge
# at its end for its bridges. A job whose targets have all gone counts as down for a day.
groups:
  - name: tephra
    rules:
      - alert: TephraNoLeader
        expr: >-
          max by (job) (tephra_leader) == 0
          or (group by (job) (present_over_time(up{job=~"tephra.*", job!~".*-bridge"}[1d])) unless on (job) tephra_leader)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No daemon leads, so nothing is scheduled."}
      - alert: TephraRedisUnreachable
        expr: tephra_redis_up == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot use Redis."}
      - alert: TephraCommitsBlocked
        expr: tephra_redis_full == 1 or tephra_replicas_short == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A session waits for Redis to have memory or replicas."}
      - alert: TephraLagging
        expr: max by (job) (tephra_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Changes have waited {{ $value | humanizeDuration }} for a session."}
      - alert: TephraSlowSessions
        expr: histogram_quantile(0.9, sum by (job, le) (rate(tephra_session_seconds_bucket[15m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "One session in ten takes over 5 s."}
      - alert: TephraSearchesBehind
        expr: max by (job) (tephra_searches_behind_seconds) > 60
        labels: {severity: warning}
        annotations: {summary: "Every session has deferred searches for {{ $value | humanizeDuration }}, so jobs that need evictions wait."}
      - alert: TephraLeaderFlapping
        expr: sum by (job) (increase(tephra_terms_total[30m])) > 5
        labels: {severity: warning}
        annotations: {summary: "The lead has changed more than five times in half an hour."}
      - alert: TephraLogLost
        # A daemon that finds the loss as it starts has a series that begins above 0, and so never increases.
        expr: increase(tephra_log_losses_total[1h]) > 0 or (tephra_log_losses_total > 0 unless tephra_log_losses_total offset 1h)
        labels: {severity: critical}
        annotations: {summary: "Redis has lost acknowledged sessions."}
      - alert: TephraRedisUnsafe
        expr: max by (job, setting) (tephra_redis_unsafe) == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Redis's {{ $labels.setting }} can lose the log."}
      - alert: TephraRetentionFailing
        expr: tephra_retention_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot archive or trim the log."}
      - alert: TephraConfigRefused
        expr: tephra_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refuses its configuration file, and would not start with it."}
      - alert: TephraChangesSkipped
        expr: increase(tephra_changes_skipped_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A producer sends changes that cannot be read."}
      - alert: TephraFault
        expr: increase(tephra_faults_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A fault in Tephra was caught and undone."}
      - alert: TephraPluginFailing
        expr: increase(tephra_plugin_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A hook of a Python plugin has raised, or given an answer of the wrong type."}
      - alert: TephraPluginMissing
        expr: tephra_plugins_missing > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot load a configured plugin, and schedules nothing as leader."}
      - alert: TephraConsumerBehind
        expr: max by (job, consumer) (tephra_consumer_lag_sessions) > 1000 or max by (job, consumer) (tephra_consumer_dead_letters) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The consumer {{ $labels.consumer }} is far behind, or has dead letters."}
      - alert: TephraKeysLost
        expr: increase(tephra_keys_lost_total[1h]) > 0
        labels: {severity: critical}
        annotations: {summary: "Something deleted keys of the log, and {{ $labels.instance }} has written them again."}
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
        annotations: {summary: "A source kept sessions from running, until the leader stopped waiting for it."}
  - name: tephra-bridge
    rules:
      - alert: TephraNoBridge
        expr: >-
          max by (job) (tephra_bridge_leader) == 0
          or (group by (job) (present_over_time(up{job=~"tephra.*-bridge"}[1d])) unless on (job) tephra_bridge_leader)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No bridge holds the lease, so Tephra sees no new pod and binds none."}
      - alert: TephraBridgeNotReady
        expr: tephra_bridge_leader == 1 and tephra_bridge_ready == 0 and tephra_bridge_other_scheduler == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot watch the cluster, so no session runs."}
      - alert: TephraBridgeWithoutDaemon
        expr: tephra_bridge_leader == 1 and tephra_bridge_daemon_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} finds no daemon that leads its cluster."}
      - alert: TephraOtherScheduler
        expr: tephra_bridge_leader == 1 and tephra_bridge_other_scheduler == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} refuses to act, since another scheduler serves the same pods."}
      - alert: TephraBridgeModesDiffer
        expr: max by (job) (tephra_bridge_acts) != min by (job) (tephra_bridge_acts)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Only some bridges have --act. While another holds the lease, nothing is bound."}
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
