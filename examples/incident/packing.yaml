# ../scheduler.yaml without nodeorder, which spreads pods. Only binpack scores, so small pods share few nodes.
actions: "enqueue, allocate, backfill, preempt, reclaim"
tiers:
  - plugins:
      - name: priority
      - name: gang
      - name: conformance
  - plugins:
      - name: overcommit
      - name: drf
        enablePreemptable: false
      - name: predicates
      - name: capacity
      - name: binpack
        arguments:
          binpack.resources: nvidia.com/gpu
