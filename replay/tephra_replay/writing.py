"""Writing a text file whole or not at all."""

import tempfile
from pathlib import Path

from tephra_events.archive import MAGIC
from tephra_events.errors import InputError


def write_text(path: Path, text: str) -> None:
    try:
        if path.exists() and not path.is_file():
            path.write_text(text, encoding="utf-8")  # a pipe or a terminal cannot be replaced
            return
        if _is_archive(path):
            raise InputError(f"{path}: it is a Tephra archive, so it is not replaced")
        with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".tephra-") as scratch:
            draft = Path(scratch, "draft")
            draft.write_text(text, encoding="utf-8")
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None


def _is_archive(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
