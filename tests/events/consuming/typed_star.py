"""For mypy, and never run: a star import gives a user's type checker the public names."""

# ruff: noqa: F403, F405
from typing import assert_type

from tephra_events import *

assert_type(Node(name="n").name, str)
