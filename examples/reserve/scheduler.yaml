actions: "enqueue, allocate, reserve, backfill"
configurations:
  - name: reserve
    arguments:
      after: 10m
tiers:
  - plugins:
      - name: priority
      - name: gang
  - plugins:
      - name: predicates
      - name: nodeorder
