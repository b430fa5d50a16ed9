"""Prints the decisions in Redis as JSON lines, using only `redis`, `msgpack` and docs/log-format.md.

python plain_tail.py REDIS_URL [CLUSTER]
"""

import json
import sys
from typing import Any

import msgpack
import redis


def main(url: str, cluster: str = "default") -> None:
    client: Any = redis.Redis.from_url(url, protocol=2)
    after, expected = "0-0", None
    while page := client.xrange(f"tephra:{{{cluster}}}:decisions", f"({after}", "+", count=1000):
        for entry_id, fields in page:
            after = entry_id.decode()
            if fields[b"v"] != b"1":
                sys.exit(f"entry {after} is not of format 1: upgrade this program")
            if expected not in (None, after):
                sys.exit(f"the decision {expected} is missing")
            decision = msgpack.unpackb(fields[b"data"])
            session, index = decision["session"], decision["index"]
            expected = f"{session + 1}-0" if decision["type"] == "SessionClosed" else f"{session}-{index + 1}"
            print(json.dumps(decision))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit("usage: plain_tail.py REDIS_URL [CLUSTER]")
    main(*sys.argv[1:])
