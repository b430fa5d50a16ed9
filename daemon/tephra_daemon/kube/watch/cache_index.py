"""Looking up cached objects by something other than their key, like client-go's Indexer."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from tephra_daemon.cache.indexes import discard_from
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_events.model.kinds import KINDS, Kind
from tephra_events.model.objects import AnyObject

_Object = TypeVar("_Object", bound=AnyObject)


class CacheIndex(Generic[_Object]):
    """The cached objects of one class by their index `values`.

    `on_change` gets an updated object's old and new values.
    """

    def __init__(
        self,
        cache: InformerCache,
        cls: type[_Object],
        values: Callable[[_Object], Iterable[str]],
        on_change: Callable[[Iterable[str]], None] = lambda _values: None,
    ) -> None:
        self._cache, self._cls, self._kind = cache, cls, KINDS[cls.__name__]
        self._values_of, self._on_change = values, on_change
        self._values: dict[str, tuple[str, ...]] = {}
        self._objects: dict[str, _Object] = {}
        self._keys: dict[str, dict[str, None]] = {}
        cache.listeners.append(self._note_update)
        for key in cache.objects[self._kind]:
            self._note_update(self._kind, key)

    def get(self, value: str) -> list[_Object]:
        return [self._objects[key] for key in self._keys.get(value, ())]

    def _note_update(self, kind: Kind, key: str) -> None:
        if kind is not self._kind:
            return
        earlier, cached = self._values.pop(key, ()), self._cache.get(kind, key)
        self._objects.pop(key, None)
        for value in earlier:
            discard_from(self._keys, value, key)
        if cached and isinstance(found := cached.object, self._cls) and (values := tuple(set(self._values_of(found)))):
            self._values[key], self._objects[key] = values, found
            for value in values:
                self._keys.setdefault(value, {})[key] = None
        self._on_change((*earlier, *self._values.get(key, ())))
