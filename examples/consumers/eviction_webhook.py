"""POST each eviction, as JSON, to a webhook. Run several copies, and they share the work and cover for each other.

python eviction_webhook.py REDIS_URL WEBHOOK_URL [--cluster NAME] [--start now|start|SESSION|TIME]
"""

import argparse
import signal
import sys
from urllib.request import Request, urlopen

import tephra_events as te


def post(url: str, evict: te.Evict) -> None:
    """An eviction may be sent twice, so its id lets the receiver recognize a repeat. An HTTP error raises."""
    headers = {"Content-Type": "application/json", "Idempotency-Key": "-".join(map(str, evict.id))}
    urlopen(Request(url, te.to_json(evict).encode(), headers), timeout=10).close()


def main() -> None:
    parser = argparse.ArgumentParser(description="POST each eviction to a webhook.")
    parser.add_argument("redis")
    parser.add_argument("webhook")
    parser.add_argument("--cluster", default="default")
    parser.add_argument("--start", default="now", help="where the group begins, the first time")
    arguments = parser.parse_args()

    log = te.Log(arguments.redis, arguments.cluster)
    with te.Group(log, "eviction-webhook", types=te.Evict, start=arguments.start, cross_logs=True) as group:
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: group.close())
        group.run(lambda evict: post(arguments.webhook, evict))


if __name__ == "__main__":
    try:
        main()
    except te.TephraError as error:
        sys.exit(f"error: {error}")
