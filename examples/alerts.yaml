# Prometheus alert rules for `tephra run --listen`. Each has a section in docs/runbook.md.
# They take one scrape job for each cluster, named tephra or tephra-SOMETHING, with all of its daemons as targets.
groups:
  - name: tephra
    rules:
      - alert: TephraNoLeader
        expr: max by (job) (tephra_leader) == 0 or max by (job) (up{job=~"tephra.*"}) == 0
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
        expr: increase(tephra_log_losses_total[1h]) > 0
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
