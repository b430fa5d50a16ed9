actions: "enqueue, allocate, backfill, preempt, reserve"
tiers:
  - plugins:
      - name: priority
      - name: gang
      - name: conformance
  - plugins:
      - name: predicates
      - name: nodeorder
      - name: network-topology-aware
        arguments:
          hypernode.binpack.resources: nvidia.com/gpu
