"""What a Redis server says of itself, and which of its settings can lose the log."""

from typing import Any, NamedTuple

from tephra_events.errors import UnreachableError
from tephra_events.redis_log.streams import Log

OLDEST_REDIS = 7
_NEARLY_FULL = 0.9


class ServerInfo(NamedTuple):
    """A Redis server's identity and durability settings."""

    run_id: str
    """Changes with every restart and failover."""
    promoted: bool
    """Whether it has been a replica, and so may have missed its primary's last writes."""
    syncs_every_write: bool
    max_bytes: int
    unsafe_settings: dict[str, str]
    """For each setting that is at fault, the risk and then the advice, separated by a semicolon."""


def inspect_server(log: Log) -> ServerInfo:
    info: dict[str, Any] = log.connection.call("INFO")
    version = str(info.get("redis_version", OLDEST_REDIS))
    if int(version.partition(".")[0]) < OLDEST_REDIS:
        raise UnreachableError(
            f"Redis at {log.connection.address} is version {version}; Tephra needs {OLDEST_REDIS} or newer"
        )
    appends = bool(info.get("aof_enabled", 1))
    fsync = _setting(log, "appendfsync") if appends else None
    most = int(info.get("maxmemory", 0))
    unsafe_settings = _unsafe_settings(str(info.get("maxmemory_policy", "noeviction")), appends, fsync)
    if 0 < most * _NEARLY_FULL <= int(info.get("used_memory", 0)):
        unsafe_settings["maxmemory"] = "Redis is nearly full, and a full Redis refuses writes; raise maxmemory"
    return ServerInfo(
        run_id=str(info.get("run_id", "")),
        promoted=info.get("second_repl_offset", -1) != -1,
        syncs_every_write=fsync == "always",
        max_bytes=most,
        unsafe_settings=unsafe_settings,
    )


def _setting(log: Log, name: str) -> str | None:
    """None where CONFIG is not allowed, as on most hosted servers."""
    try:
        reply = log.connection.call("CONFIG", "GET", name)
    except UnreachableError:
        return None
    return str(reply[1].decode()) if reply else None


def _unsafe_settings(policy: str, appends: bool, fsync: str | None) -> dict[str, str]:
    unsafe_settings = {}
    if policy != "noeviction":
        lost = "the log" if policy.startswith("allkeys") else "the leader's lease"
        unsafe_settings["maxmemory-policy"] = f"with {policy}, a full Redis silently drops {lost}; set noeviction"
    if not appends:
        unsafe_settings["appendonly"] = "a restart loses every write since the last snapshot; set appendonly yes"
    elif fsync == "no":
        unsafe_settings["appendfsync"] = "a power cut loses about 30 s of the log; set everysec or always"
    return unsafe_settings
