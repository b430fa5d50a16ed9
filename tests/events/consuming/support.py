"""A log that a test writes session by session, into a real Redis."""

from itertools import islice

from tephra_events import Log
from tephra_events.testing import MemoryLog


class Scribe:
    def __init__(self, server):
        self.url, self.client = server.url, server.client
        self.log, self.memory = Log(server.url), MemoryLog()
        self.recorded = []

    def add(self, *decisions, **settings):
        """Returns the session's decisions as they were logged, with its SessionClosed."""
        session = self.memory.add_session(*decisions, **settings)
        self.recorded += islice(self.memory.sessions(), len(self.recorded), None)
        self.write(self.recorded[-1])
        return [*session.decisions, session.closed]

    def write(self, recorded):
        with self.client.pipeline() as pipeline:
            for stream, entries in zip(("changes", "decisions"), recorded, strict=True):
                for entry in entries:
                    pipeline.xadd(
                        self.log.key(stream), {"v": entry.v, "type": entry.type, "data": entry.data}, entry.id
                    )
            pipeline.execute()

    def trim_to(self, session):
        """As the leader does, it leaves the end of the session before."""
        end = self.recorded[session - 2].decisions[-1].id
        self.client.xtrim(self.log.key("decisions"), minid=end, approximate=False)
        self.client.set(self.log.key("trimmed"), session - 1)

    def lose_all_after(self, session, log_id):
        """As a failover to a replica that was behind, but for the groups, which go too."""
        self.client.delete(self.log.key("decisions"), self.log.key("changes"))
        del self.memory._sessions[session:], self.recorded[session:]
        self.memory.log_id = log_id
        for recorded in self.recorded:
            self.write(recorded)


def take(iterable, count):
    return list(islice(iterable, count))


def until_error(iterable, kind):
    """What was given before the error, and the error."""
    given = []
    try:
        given.extend(iterable)
    except kind as error:
        return given, error
    raise AssertionError(f"it ended with no {kind.__name__}")
