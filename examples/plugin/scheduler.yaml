actions: "enqueue, allocate, backfill"
tiers:
  - plugins:
      - name: priority
      - name: gang
      - name: team-nodes
        arguments:
          mostGpusWithoutTeam: 4
  - plugins:
      - name: predicates
      - name: proportion
      - name: nodeorder
