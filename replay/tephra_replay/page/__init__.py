"""One HTML file with charts, which works offline.

All content travels as compressed JSON and is put in the page as text nodes, so no name can become markup. The
content security policy allows only the page's own script, and no request at all.
"""

import base64
import hashlib
import html
import zlib
from collections.abc import Sequence
from importlib.resources import files
from string import Template

import msgspec

from tephra_events.text import printable
from tephra_replay.page.blocks import Section


def render(
    title: str, subtitle: str, sections: Sequence[Section], *, data: object = None, script: str = "", style: str = ""
) -> str:
    """`script` and `style` are code, and must hold nothing from a cluster. `data` is for the script's widgets."""
    content = msgspec.json.encode({"title": title, "subtitle": subtitle, "sections": sections, "data": data})
    code = "\n".join(('"use strict";', *map(_asset, ("format.js", "charts.js", "page.js")), script, "start();"))
    return Template(_asset("page.html")).substitute(
        title=html.escape(printable(title)),
        style=_asset("page.css") + style,
        content=base64.b64encode(zlib.compress(content, 6)).decode(),
        script=code,
        script_hash=base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
