site_name: Tephra
site_description: An event-sourced batch scheduler for GPU and Kubernetes clusters
site_dir: build/site
use_directory_urls: false  # so that the built site also opens from a folder
dev_addr: 127.0.0.1:8000
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the pages ask no other server for anything
  features: [content.code.copy, navigation.footer, navigation.tabs]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Start:
      - index.md
      - tutorial.md
  - Concepts:
      - concepts/overview.md
      - concepts/queues.md
      - concepts/preemption.md
      - concepts/placement.md
      - concepts/backlog.md
      - concepts/laws.md
      - concepts/glossary.md
      - Optional policies:
          - concepts/reserve.md
          - concepts/fairshare.md
          - concepts/defragment.md
          - concepts/fragmentation.md
      - Hardware and storage:
          - concepts/topology.md
          - concepts/dra.md
          - concepts/numa.md
          - concepts/volumes.md
  - Guides:
      - Set up:
          - guides/install.md
          - guides/migrate.md
          - guides/volcano-differences.md
          - guides/share-gpus.md
          - guides/other-jobs.md
      - Find out why:
          - guides/job-waits.md
          - guides/job-evicted.md
          - guides/incident.md
          - guides/console.md
      - Operate:
          - guides/operations.md
          - guides/runbook.md
          - guides/billing.md
          - guides/upgrade.md
          - guides/backup.md
      - Extend:
          - guides/plugins.md
          - guides/consumers.md
  - Reference:
      - Commands:
          - reference/cli.md
          - reference/commands.md
          - reference/explain.md
          - reference/replay.md
          - reference/accounting.md
          - reference/simulator.md
          - reference/doctor.md
          - reference/bridge.md
      - reference/configuration.md
      - reference/configuration-reference.md
      - reference/manifests.md
      - reference/gpu-sharing.md
      - reference/reasons.md
      - reference/metrics.md
      - reference/console-api.md
      - log-format.md
  - Measurements:
      - performance.md
      - studies.md
  - Internals:
      - internals/architecture.md
      - internals/extending.md
      - internals/testing.md
