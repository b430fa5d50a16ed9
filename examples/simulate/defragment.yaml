# As spread.yaml, and pods that opt in are moved for a job that has waited for ten minutes.
actions: "enqueue, allocate, defragment, backfill"
tiers:
  - plugins:
      - name: priority
      - name: gang
      - name: conformance
  - plugins:
      - name: predicates
      - name: proportion
      - name: nodeorder
