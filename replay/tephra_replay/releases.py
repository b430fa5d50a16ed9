"""Other releases of Tephra that the user has at hand, and running them.

Code comes only from `--engine` or from the user's own data folder. A log chooses among those by name, and no more.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from shutil import which
from typing import NamedTuple, TypeVar

import msgspec

from tephra_daemon.engine import ENGINE_VERSION
from tephra_daemon.release import copies_folder, copy_path, digest_of, this_release
from tephra_events.errors import InputError
from tephra_events.model.decisions import SessionClosed

_Answer = TypeVar("_Answer")
_RELEASES_BY_ENGINE = {2: "0.1.0"}
"""For logs that do not name their release."""
_CHECK_FAILED = 1
_PROBE_TIMEOUT_S = 60


class Maker(msgspec.Struct, frozen=True):
    """What made a session, as its SessionClosed says."""

    engine: int
    release: str = ""

    @staticmethod
    def of(closed: SessionClosed) -> "Maker":
        return Maker(closed.engine, closed.release)

    @property
    def has_this_engine(self) -> bool:
        return self.engine == ENGINE_VERSION

    def __str__(self) -> str:
        release = self.release or _RELEASES_BY_ENGINE.get(self.engine)
        return f"release {release} (engine version {self.engine})" if release else f"engine version {self.engine}"


class ReleaseFailedError(InputError):
    """Another release gave no answer."""


class OtherRelease(NamedTuple):
    """Another release's `tephra` command, or a daemon's copy of one."""

    path: Path

    @property
    def command(self) -> list[str]:
        return [sys.executable, str(self.path)] if self.path.suffix == ".pyz" else [str(self.path)]

    def answer(self, words: Sequence[object], shape: type[_Answer], timeout_s: float | None = None) -> _Answer:
        """Only the public command line and its JSON are used, which every release keeps."""
        # The user's settings are for this command, and would change the question.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TEPHRA_")}
        try:
            done = subprocess.run(
                [*self.command, *map(str, words), "--output=json"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=environment,
                timeout=timeout_s,
            )
        except OSError as error:
            raise ReleaseFailedError(f"{self.path} cannot be run: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise ReleaseFailedError(f"{self.path} did not answer in {timeout_s} s") from None
        if done.returncode not in (0, _CHECK_FAILED) or not done.stdout:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("error: ")
            raise ReleaseFailedError(f"{self.path} gave no answer: {said[:300] or f'exit status {done.returncode}'}")
        try:
            return msgspec.json.decode(done.stdout, type=shape)
        except msgspec.DecodeError as error:
            raise ReleaseFailedError(f"{self.path} does not answer as `tephra` does: {error}") from None

    def maker(self) -> Maker:
        """What its sessions say. Release 0.1.0 tells its engine version in no other way."""
        with tempfile.TemporaryDirectory(prefix="tephra-") as scratch:
            nothing = Path(scratch, "nothing.json")
            nothing.write_text('{"kind": "List", "items": []}')
            return self.answer(["schedule", nothing, "--sessions=1"], Maker, _PROBE_TIMEOUT_S)


class Releases:
    """The releases that replay may run: those named by `--engine`, and the copies in these archive folders."""

    def __init__(self, commands: Sequence[Path] = (), folders: Sequence[Path] = ()) -> None:
        self.given = dict(map(_identified, commands))
        self._folders = folders
        self._found: dict[Maker, OtherRelease | None] = {}
        self._refusals: dict[Maker, str] = {}
        """Why a copy that is there is not run."""

    def __bool__(self) -> bool:
        """Whether there is any but this one."""
        copies = (path for folder in self._folders for path in copies_folder(folder).glob("*.pyz"))
        return bool(self.given) or any(path.stem != this_release().name for path in copies)

    def find(self, maker: Maker) -> OtherRelease | None:
        """That very release, or else a named one with its engine version. None for this release itself."""
        if maker not in self._found:
            alike = (release for other, release in self.given.items() if other.engine == maker.engine)
            is_this = maker.has_this_engine and maker.release == this_release().name
            self._found[maker] = None if is_this else self.given.get(maker) or self._copy(maker) or next(alike, None)
        return self._found[maker]

    def advice(self, maker: Maker) -> str:
        """How to get one that is not found."""
        own_folder = "pass the --data-dir of the daemon that ran it, or " if maker.release else ""
        named = "".join(f"; the --engine that you passed is {other}" for other in list(self.given)[:1])
        return self._refusals.get(maker, f"{own_folder}install it separately and pass its `tephra` as --engine{named}")

    def _copy(self, maker: Maker) -> OtherRelease | None:
        for path in filter(None, (copy_path(folder, maker.release) for folder in self._folders)):
            if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises in a folder that is not ours)
                if not (fault := _fault_of(path)):
                    return OtherRelease(path)
                self._refusals[maker] = f"its copy {path} is not run, because {fault}"
        return None


def _identified(path: Path) -> tuple[Maker, OtherRelease]:
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises in a folder that is not ours)
        raise InputError(f"--engine: {path} is a folder; name the `tephra` command, such as {path / 'bin' / 'tephra'}")
    release = OtherRelease(path.absolute() if os.path.lexists(path) else Path(which(path) or path))
    try:
        return release.maker(), release
    except ReleaseFailedError as error:
        raise InputError(f"--engine: {error}") from None


def _fault_of(copy: Path) -> str:
    """Otherwise whoever can write to a daemon's folder could run code as the engineer who replays its log."""
    try:
        if any(s.st_uid not in (0, os.getuid()) or s.st_mode & 0o022 for s in (copy.stat(), copy.parent.stat())):
            return "another user could have written it; if you trust it, name it with --engine"
        with zipfile.ZipFile(copy) as packed:
            digest = digest_of({name: packed.read(name) for name in packed.namelist()})
    except Exception as error:  # zipfile passes on whatever its decompressors raise
        return f"it cannot be read: {error}"
    return "" if copy.stem.endswith(f"+{digest}") else "its files are not those of that release"
