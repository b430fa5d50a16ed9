# As reclaim.yaml, and past use shifts the queues' shares, so that the queues share the cluster over time.
actions: "enqueue, allocate, reclaim, backfill"
tiers:
  - plugins:
      - name: priority
      - name: gang
      - name: conformance
  - plugins:
      - name: fairshare
        arguments:
          fairshare.queueShift: 2
          fairshare.halfLifeMinutes: 240
      - name: predicates
      - name: proportion
      - name: binpack
        arguments:
          binpack.resources: nvidia.com/gpu
          binpack.resources.nvidia.com/gpu: 10
