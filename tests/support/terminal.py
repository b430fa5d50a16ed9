"""A program on a real pseudo-terminal, as a person would run it."""

import fcntl
import os
import pty
import re
import select
import signal
import subprocess
import termios

from tests.support.command import BIN, eventually

CTRL_A, CTRL_C = "\x01", "\x03"


def with_tephra_on_path(*first):
    return os.environ | {"PATH": os.pathsep.join(map(str, (*first, BIN, os.environ["PATH"])))}


class Terminal:
    def __init__(self, *words, columns=80, cwd=None, **variables):
        self._columns, self._written = columns, b""
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, columns))
        self.process = subprocess.Popen(
            list(map(str, words)),
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            cwd=cwd,
            env=with_tephra_on_path() | {"TERM": "xterm"} | variables,
            start_new_session=True,
            preexec_fn=_take_terminal,
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def type(self, text):
        os.write(self._ours, text.encode())

    @property
    def written(self):
        """All that the program has sent so far, control codes too."""
        try:
            while select.select([self._ours], [], [], 0)[0] and (more := os.read(self._ours, 65536)):
                self._written += more
        except OSError:  # how Linux says that the program has gone
            pass
        return self._written.decode(errors="replace")

    def wait_for(self, pattern):
        return eventually(lambda: re.search(pattern, self.written))

    def wait_for_end(self):
        eventually(lambda: self.written is not None and self.process.poll() is not None)
        return self.process.returncode

    def screen(self):
        """The lines that a person would see. It knows wrapping, the carriage return, and erasing to the line's end."""
        rows, column = [""], 0
        for piece in re.findall(r"\x1b\[K|.", self.written, re.DOTALL):
            if piece == "\r":
                column = 0
            elif piece == "\n":
                rows.append("")
            elif piece == "\x1b[K":
                rows[-1] = rows[-1][:column]
            else:
                if column == self._columns:
                    rows, column = [*rows, ""], 0
                rows[-1], column = rows[-1][:column] + piece + rows[-1][column + 1 :], column + 1
        return [row for row in rows if row]


def _take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
