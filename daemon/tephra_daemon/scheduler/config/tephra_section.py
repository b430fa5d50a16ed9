"""The configuration's `tephra` section: the settings that Volcano does not have."""

from typing import Any

from tephra_daemon.cache.settings import Settings
from tephra_events.fields import Fields, describe

_DURATIONS = {
    "reservationTimeout": "10m",
    "shortGangTimeout": "10m",
    "backoffFirst": "1s",
    "backoffLongest": "5m",
    "restartCost": "5m",
    "restartTimeout": "2m",
    "admissionTimeout": "10m",
}
_MAY_BE_ZERO = ("restartCost", "restartTimeout")


def parse_settings(given: Fields) -> tuple[Settings, dict[str, Any]]:
    """The settings, and the form in which they are logged."""
    defaults = Settings()
    logged: dict[str, Any] = {
        "schedulerNames": list(given.texts("schedulerNames") or defaults.scheduler_names),
        "defaultQueue": given.text("defaultQueue", defaults.default_queue),
        "nodeSelector": list(given.texts("nodeSelector")),
        "searchBudget": given.integer("searchBudget", defaults.search_budget, least=1, most=10**7),
        "sessionSearchBudget": given.integer(
            "sessionSearchBudget", defaults.session_search_budget, least=1, most=10**9
        ),
        "pause": given.flag("pause"),
        "maxEvictionsPerMinute": given.integer("maxEvictionsPerMinute", least=0),
        "lendShares": given.flag("lendShares", defaults.lend_shares),
        "protectLastRetry": given.flag("protectLastRetry", defaults.protect_last_retry),
        "victimCost": given.choice("victimCost", ("work", "pods"), defaults.victim_cost),
        **{key: given.text(key, default) for key, default in _DURATIONS.items()},
    }
    given.refuse_unknown(logged, "setting")
    durations = {key: given.duration(key, logged[key], may_be_zero=key in _MAY_BE_ZERO) for key in _DURATIONS}
    settings = Settings(
        scheduler_names=tuple(logged["schedulerNames"]),
        default_queue=logged["defaultQueue"],
        node_selector=tuple(_node_label(given, text) for text in logged["nodeSelector"]),
        reservation_timeout_us=durations["reservationTimeout"],
        short_gang_timeout_us=durations["shortGangTimeout"],
        backoff_first_us=durations["backoffFirst"],
        backoff_longest_us=durations["backoffLongest"],
        search_budget=logged["searchBudget"],
        session_search_budget=logged["sessionSearchBudget"],
        pause=logged["pause"],
        max_evictions_per_minute=logged["maxEvictionsPerMinute"],
        lend_shares=logged["lendShares"],
        protect_last_retry=logged["protectLastRetry"],
        victim_cost=logged["victimCost"],
        restart_cost_us=durations["restartCost"],
        restart_timeout_us=durations["restartTimeout"],
        admission_timeout_us=durations["admissionTimeout"],
    )
    return settings, logged


def _node_label(given: Fields, text: str) -> tuple[str, str]:
    """As Volcano's --node-selector writes it."""
    key, _, value = (part.strip() for part in text.partition(":"))
    if not (key and value) or "," in text:
        given.fail("nodeSelector", f'expected one label and its value, such as "pool:train", got {describe(text)}')
    return key, value
