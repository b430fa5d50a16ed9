"""The console's page, scripts and styles, which are read once and served from memory."""

import gzip
import hashlib
import re
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

from aiohttp import web

from tephra_replay import page

_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".svg": "image/svg+xml"}


class Asset(NamedTuple):
    """A file, as it is and compressed."""

    content_type: str
    plain: bytes
    packed: bytes
    etag: str

    async def serve(self, request: web.Request) -> web.Response:
        headers = {"ETag": f'"{self.etag}"', "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
        if any(tag.value == self.etag for tag in request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
        takes_gzip = "gzip" in request.headers.get("Accept-Encoding", "")
        headers |= {"Content-Encoding": "gzip"} if takes_gzip else {}
        body = self.packed if takes_gzip else self.plain
        return web.Response(body=body, content_type=self.content_type, charset="utf-8", headers=headers)


def read_assets() -> dict[str, Asset]:
    """All assets by name. The console shares its charts and blocks with the report."""
    own = {item.name: item.read_bytes() for item in (files(__package__) / "static").iterdir()}
    shared = {
        "shared.js": page.shared_script(),
        "shared.css": page.asset("page.css"),
        "plotly.js": _chart_library(),
    }
    contents = own | {name: text.encode() for name, text in shared.items()}
    return {
        name: Asset(_TYPES[suffix], content, gzip.compress(content, 3), hashlib.sha256(content).hexdigest()[:20])
        for name, content in contents.items()
        if (suffix := PurePath(name).suffix) in _TYPES
    }


def _chart_library() -> str:
    """Plotly, after placeholders that stop it from adding its map styles, which the content security policy refuses."""
    library = page.chart_library()
    ids = re.findall(r'getElementById\("([0-9a-f]{64})"\)', library)
    return "".join(f'document.head.append(el("meta", {{ id: "{one}" }}));\n' for one in ids) + library
