actions: "enqueue, allocate, backfill, preempt, reclaim"
tiers:
  - plugins: [{name: priority}, {name: conformance}]
  - plugins: [{name: gang}]
  - plugins:
      - name: predicates
      - name: proportion
      - {name: deviceshare, arguments: {deviceshare.VGPUEnable: true}}
      - name: fragmentation
