"""A program on a real pseudo-terminal, as a person would run it."""

import fcntl
import os
import pty
import re
import select
import signal
import subprocess
import termios

from tests.support.command import BIN, EXAMPLES, eventually

CTRL_A, CTRL_C = "\x01", "\x03"
_PROMPT = re.compile(r"<status (\d+)>")


def path_with(*folders):
    return os.pathsep.join(map(str, (*folders, BIN, os.environ["PATH"])))


class Terminal:
    def __init__(self, *words, columns=80, cwd=None, **variables):
        self._columns, self._written = columns, b""
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, columns))
        self.process = subprocess.Popen(
            list(map(str, words)),
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            cwd=cwd,
            env=os.environ | {"PATH": path_with(), "TERM": "xterm"} | variables,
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


class Shell(Terminal):
    """An interactive bash, whose folder is also its home and has the examples."""

    def __init__(self, folder, **variables):
        if not (folder / "examples").exists():
            (folder / "examples").symlink_to(EXAMPLES)
        own = {"HOME": str(folder), "TERM": "dumb", "PS1": "<status $?>"}
        super().__init__("bash", "--norc", "--noediting", columns=1000, cwd=folder, **own, **variables)
        self.wait_for(_PROMPT)

    def __exit__(self, *_):
        try:
            self.process.send_signal(signal.SIGHUP)  # bash passes it on to its jobs
            self.wait_for_end()
        finally:
            super().__exit__()

    def attempt(self, line, ctrl_c_after=None):
        """Its exit status, and what the terminal showed meanwhile."""
        start = len(self.written)
        self.type(f"{line}\n")
        if ctrl_c_after:
            eventually(lambda: ctrl_c_after in self.written[start:])
            self.type(CTRL_C)
        prompt = eventually(lambda: _PROMPT.search(self.written, start))
        return int(prompt[1]), self.written[start : prompt.start()]

    def run(self, line):
        status, shown = self.attempt(line)
        assert status == 0, shown
        return shown


def _take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    for number in (signal.SIGINT, signal.SIGHUP):  # a background job or nohup ignores them
        signal.signal(number, signal.SIG_DFL)
