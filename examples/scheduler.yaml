# Volcano's Helm default, with capacity in place of proportion, and with the evicting actions on.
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
      - name: nodeorder
      - name: binpack
        arguments:
          binpack.resources: nvidia.com/gpu
