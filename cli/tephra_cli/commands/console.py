"""tephra console"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_history, redis_url
from tephra_cli.options import PATH, on_command_line, option
from tephra_events.errors import InputError

if TYPE_CHECKING:
    import ssl

    from tephra_replay.console.access import Access
    from tephra_replay.console.source import Source

_SHORTEST_TOKEN = 16
_EXAMPLES = """\b
Examples:
  tephra console run.tephra --open
  tephra console --redis redis://localhost:6379 --listen 0.0.0.0:8321 --auth kubernetes --allow-host tephra.example.com
"""


@click.command(epilog=_EXAMPLES)
@options.source_and_engines
@option(
    "--listen",
    scope="console",
    metavar="HOST:PORT",
    default="127.0.0.1:8321",
    help="Serve the console at this address. Any address other than loopback needs --auth. Port 0 chooses a free port.",
)
@option(
    "--auth",
    type=click.Choice(["none", "token", "kubernetes"]),
    default="none",
    help="Choose how users sign in. With `token`, they all share the token in --token-file. "
    "With `kubernetes`, each user gives their own Kubernetes token.",
)
@option("--token-file", type=PATH, metavar="FILE", help="Read the token for `--auth token` from this file.")
@options.kubernetes
@option(
    "--allow-host",
    metavar="NAME",
    multiple=True,
    help="Accept requests that are addressed to this host name. You can repeat this option.",
)
@option("--tls-cert", type=PATH, metavar="FILE", help="Serve HTTPS with the certificate in this PEM file.")
@option(
    "--tls-key",
    type=PATH,
    metavar="FILE",
    help="Read the private key from this file, if --tls-cert does not contain it.",
)
@options.duration("--time-limit", "60s", "Give up on a request after this long.", least="1s")
@option("--open", "opens", scope="console", is_flag=True, help="Open the console in a web browser.")
@options.logging
def console(listen: str, auth: str, allow_host: tuple[str, ...], time_limit: int, opens: bool, **given: Any) -> None:
    """Serve the web console.

    The console shows the cluster as it is now and at any moment in the past. It never changes anything.

    It reads ARCHIVE, which is an archive file or a folder of archive segments. Without ARCHIVE, it reads the log in
    Redis.
    """
    import asyncio

    from tephra_daemon.service.process.logs import configure_logging
    from tephra_daemon.service.process.probes import parse_address
    from tephra_events.model.times import SECOND_US
    from tephra_replay.console.guards import is_loopback
    from tephra_replay.console.server import Settings, serve

    configure_logging(given["log_format"], given["log_level"])
    host, port = parse_address(listen)
    if auth == "none" and not is_loopback(host):
        raise InputError(f"--listen: {host} is not loopback, so give --auth kubernetes or --auth token")
    if odd := [name for name in allow_host if set(name) & set("/:*")]:
        raise InputError(f"--allow-host: write {odd[0]!r} as one host name, with no scheme, port or wildcard")
    access = _access(auth, given["token_file"], given["kubeconfig"], given["context"])
    tls = _tls(given["tls_cert"], given["tls_key"])
    source = _source(**{name: given[name] for name in ("archive", "engines", "redis", "cluster", "data_dir")})
    settings = Settings(host, port, frozenset(allow_host), access, tls, time_limit / SECOND_US)
    asyncio.run(serve(source, settings, partial(_announce, opens)))


def _announce(opens: bool, url: str) -> None:
    import threading
    import webbrowser

    print(f"The console is at {url}", flush=True)
    if opens:  # a browser in the terminal would not return
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _source(
    archive: Path | None, engines: tuple[Path, ...], redis: str | None, cluster: str, data_dir: Path | None
) -> "Source":
    """The history to show. It is opened once here, so that a wrong name or address ends the command."""
    from tephra_daemon.service.local_redis.locations import archive_folder, own_archive_folders, remembered_data_dir
    from tephra_replay.console.source import Source
    from tephra_replay.releases import Releases
    from tephra_replay.seeker import HistorySeeker

    url = None if archive else redis_url(redis, cluster, data_dir)
    history = open_history(archive, redis=url, cluster=cluster, data_dir=data_dir)
    releases = Releases(engines, own_archive_folders(data_dir))
    if not archive:
        return Source(cluster, archive_folder(data_dir or remembered_data_dir(cluster), cluster), url, releases)
    HistorySeeker(history).end  # noqa: B018
    return Source(click.format_filename(archive.resolve().name), archive.resolve(), None, releases)


def _access(auth: str, token_file: Path | None, kubeconfig: str | None, context: str | None) -> Callable[[], "Access"]:
    from tephra_daemon.kube.client.credentials import Credentials
    from tephra_replay.console.access import Access, KubernetesAccess, SharedToken

    if (auth == "token") != bool(token_file):
        raise click.UsageError("--auth token and --token-file go together")
    if auth != "kubernetes" and (on_command_line("kubeconfig") or on_command_line("context")):
        raise click.UsageError("--kubeconfig and --context are for --auth kubernetes")
    if token_file:
        return partial(SharedToken, _token_in(token_file))
    return partial(KubernetesAccess, Credentials(kubeconfig, context)) if auth == "kubernetes" else Access


def _token_in(path: Path) -> str:
    try:
        token = path.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise InputError(f"{path}: the token must be one line of at least {_SHORTEST_TOKEN} ASCII characters, in UTF-8")
    return token


def _tls(certificate: Path | None, key: Path | None) -> "ssl.SSLContext | None":
    import ssl

    if not certificate:
        if key:
            raise click.UsageError("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(f"--tls-cert: cannot load the certificate and its key: {error.strerror}") from None
    return context
