"""Virtual time. Each thread of a simulated process is a greenlet, which runs until it sleeps or calls the store."""

import heapq
import itertools

from greenlet import GreenletExit, getcurrent, greenlet


class Clock:
    def __init__(self, draw):
        self.draw, self.now = draw, 0.0
        self.over = False
        self._queue, self._order, self._threads = [], itertools.count(), []
        self._main = getcurrent()

    def start(self, process, work):
        thread = greenlet(work, parent=self._main)
        thread.process, thread.ticket = process, None
        self._threads.append(thread)
        self.wake(thread)

    def wake(self, thread, after=0.0):
        """It replaces the thread's earlier alarm."""
        thread.ticket = next(self._order)
        heapq.heappush(self._queue, (self.now + after, thread.ticket, thread))

    def sleep(self, seconds):
        if self.over:
            raise GreenletExit
        if getcurrent() is not self._main:
            self.wake(getcurrent(), seconds)
            self._main.switch()

    def run_until(self, end):
        while self._queue and self._queue[0][0] <= end:
            self.now, ticket, thread = heapq.heappop(self._queue)
            if ticket == thread.ticket and not thread.process.dead and not thread.dead:
                if thread.process.frozen_until > self.now:
                    self.wake(thread, thread.process.frozen_until - self.now)
                else:
                    thread.switch()
        self.now = end

    def close(self):
        self.over = True
        for thread in self._threads:
            if thread:
                thread.throw()


class Process:
    """It is also the daemon's Runtime. A dead one never runs again, so nothing of it cleans up."""

    def __init__(self, clock, name):
        self.clock, self.name = clock, name
        self.dead, self.frozen_until = False, 0.0
        self.tokens = []

    def monotonic(self):
        return self.clock.now

    def sleep(self, seconds):
        self.clock.sleep(seconds)

    def spawn(self, _name, work):
        self.clock.start(self, work)

    def token(self):
        self.tokens.append(f"{self.clock.draw.getrandbits(64):016x}")
        return self.tokens[-1]
