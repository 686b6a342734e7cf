"""Plain data as JSON, to cross between two processes.

A pickle would not do: whoever writes one chooses what its reader calls. Here that is only ever a type of these tables.
"""

from __future__ import annotations

import collections
import importlib
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

_ATOMS = frozenset([type(None), bool, int, float, str])


def name_of(kind: type) -> str:
    return f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}"


def type_named(name: str) -> Any:
    module, _, own = name.partition(".")
    return getattr(importlib.import_module(module), own)


class Fixed(NamedTuple):
    """A value that is made again from its parts, by default with its type."""

    parts: Callable[[Any], Sequence[Any]]
    make: Callable[..., Any] | None = None


class Mutable(NamedTuple):
    """A value that is made empty from its `shape` and then filled, so that it can hold itself, or be filled again."""

    items: Callable[[Any], list[Any]]
    fill: Callable[[Any, list[Any]], object]
    shape: Callable[[Any], Sequence[Any]] = lambda value: ()
    make: Callable[..., Any] | None = None


def _attributes(names: str) -> Fixed:
    return Fixed(operator.attrgetter(*names.split()))


def _pairs(value: Any) -> list[Any]:
    base: Any = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
    return list(chain.from_iterable(base.items(value)))


def _fill_pairs(value: Any, items: list[Any]) -> None:
    value.clear()
    for index in range(0, len(items), 2):
        value[items[index]] = items[index + 1]


def _fill_sequence(value: Any, items: list[Any]) -> None:
    value.clear()
    value.extend(items)


def _fill_set(value: set[Any], items: list[Any]) -> None:
    value.clear()
    value.update(items)


def _dtype_of(value: Any) -> Any:
    return importlib.import_module("numpy.lib.format").dtype_to_descr(value.dtype)


def _new_array(dtype: Any, shape: tuple[int, ...]) -> Any:
    return type_named("numpy.zeros")(shape, importlib.import_module("numpy.lib.format").descr_to_dtype(dtype))


def _items_of_array(value: Any) -> list[Any]:
    return list(value.flat) if value.dtype.hasobject else [value.tobytes().decode("latin-1")]


def _fill_array(value: Any, items: list[Any]) -> Any:
    if value.dtype.hasobject:
        for index, item in enumerate(items):
            value.flat[index] = item
    elif value.nbytes:
        value[...] = type_named("numpy.frombuffer")(items[0].encode("latin-1"), value.dtype).reshape(value.shape)
    return value


@cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)


_AS_TEXT = Fixed(lambda value: [str(value)])
_MAPPING = Mutable(_pairs, _fill_pairs)
# A base type's own methods give its data, whatever a subclass makes of them.
PLAIN: dict[str, Fixed | Mutable] = {
    "builtins.int": Fixed(lambda value: [int.__int__(value)]),
    "builtins.float": Fixed(lambda value: [float.__float__(value)]),
    "builtins.str": Fixed(lambda value: [str.__str__(value)]),
    "builtins.bytes": Fixed(lambda value: [bytes.hex(value)], bytes.fromhex),
    "builtins.complex": _attributes("real imag"),
    "builtins.range": _attributes("start stop step"),
    "builtins.slice": _attributes("start stop step"),
    "builtins.tuple": Fixed(lambda value: list(tuple.__iter__(value)), lambda *items: items),
    "builtins.frozenset": Fixed(lambda value: list(frozenset.__iter__(value)), lambda *items: frozenset(items)),
    "builtins.dict_keys": Fixed(list, lambda *keys: dict.fromkeys(keys).keys()),
    "builtins.dict_values": Fixed(list, lambda *values: dict(enumerate(values)).values()),
    "builtins.dict_items": Fixed(list, lambda *items: dict(items).items()),
    "builtins.list": Mutable(list.copy, _fill_sequence),
    "builtins.bytearray": Mutable(list, _fill_sequence),
    "builtins.set": Mutable(lambda value: list(set.__iter__(value)), _fill_set),
    "builtins.dict": _MAPPING,
    "collections.Counter": _MAPPING,
    "collections.OrderedDict": _MAPPING,
    "collections.defaultdict": Mutable(_pairs, _fill_pairs, lambda value: [value.default_factory]),
    "collections.deque": Mutable(list, _fill_sequence, lambda value: [(), value.maxlen]),
    "collections.namedtuple": Fixed(
        lambda value: [type(value).__name__, value._fields, *tuple.__iter__(value)],
        lambda name, fields, *items: _named_tuple(name, fields)(*items),
    ),
    "array.array": Fixed(lambda value: [value.typecode, tuple(value)]),
    "decimal.Decimal": _AS_TEXT,
    "fractions.Fraction": _attributes("numerator denominator"),
    "datetime.date": _attributes("year month day"),
    "datetime.time": _attributes("hour minute second microsecond tzinfo"),
    "datetime.datetime": _attributes("year month day hour minute second microsecond tzinfo"),
    "datetime.timedelta": _attributes("days seconds microseconds"),
    "datetime.timezone": Fixed(lambda value: value.__getinitargs__()),
    "zoneinfo.ZoneInfo": _AS_TEXT,
    "pathlib.PosixPath": _AS_TEXT,
    "pathlib.PurePosixPath": _AS_TEXT,
    "uuid.UUID": _AS_TEXT,
    "numpy.ndarray": Mutable(_items_of_array, _fill_array, lambda value: [_dtype_of(value), value.shape], _new_array),
    "numpy.generic": Fixed(
        lambda value: [_dtype_of(value), *_items_of_array(value)],
        lambda dtype, *items: _fill_array(_new_array(dtype, ()), list(items))[()],
    ),
}


@cache
def _plain_base(kind: type) -> str:
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return "collections.namedtuple"
    return next((name for name in map(name_of, kind.__mro__) if name in PLAIN), "")


def is_constant(value: Any) -> bool:
    """Whether a copy of its data stays true."""
    if issubclass(type(value), tuple):
        return all(map(is_constant, tuple.__iter__(value)))
    return issubclass(type(value), tuple(_ATOMS))


def plain_kind(value: Any) -> Fixed | Mutable | None:
    return PLAIN.get(_plain_base(type(value)))  # type: ignore[arg-type]


def as_container(value: Any) -> Any:
    """A plain copy of a container of any class. None for another object."""
    for kind in (dict, list, set, collections.deque):
        if isinstance(value, Mapping if kind is dict else kind):
            return kind(value)
    return None


class Crossed(NamedTuple):
    """A mutable value of a request, with the items that it had when it crossed."""

    value: Any
    kind: Mutable
    items: list[Any]

    @property
    def has_changed(self) -> bool:
        now = self.kind.items(self.value)
        if len(now) == 1 == len(self.items) and type(now[0]) is str is type(self.items[0]):  # as an array's bytes are
            return now != self.items
        return len(now) != len(self.items) or not all(map(operator.is_, now, self.items))


class Packer:
    """Gives an atom as it is, and any other value as a list that starts with its kind.

    `other` does so for what is no plain data, or of a class that the program defines. A reply starts with the values
    that have `crossed` in its request.
    """

    def __init__(self, other: Callable[[Any, Packer], list[Any]], crossed: Sequence[Crossed] = ()) -> None:
        self._other, self.crossed = other, list(crossed)
        self._numbers = {id(each.value): number for number, each in enumerate(crossed)}

    def pack(self, value: Any) -> Any:
        if type(value) in _ATOMS:
            return value
        if id(value) in self._numbers:
            return ["again", self._numbers[id(value)]]
        if type(value).__module__ == "__main__" or not _plain_base(type(value)):  # type: ignore[arg-type]
            return self._other(value, self)
        return self.pack_data(value)

    def pack_data(self, value: Any) -> list[Any]:
        """As its plain base."""
        name = _plain_base(type(value))  # type: ignore[arg-type]
        kind = PLAIN[name]
        if isinstance(kind, Fixed):
            return [name, self.pack_all(kind.parts(value))]
        shape, items = self.pack_all(kind.shape(value)), kind.items(value)
        self._numbers[id(value)] = len(self.crossed)
        self.crossed.append(Crossed(value, kind, items))
        return [name, shape, self.pack_all(items)]

    def pack_all(self, values: Sequence[Any]) -> Sequence[Any]:
        return values if _ATOMS.issuperset(map(type, values)) else list(map(self.pack, values))

    def changes(self) -> list[Any]:
        changed = [(number, each) for number, each in enumerate(self.crossed) if each.has_changed]
        return [[number, self.pack_all(each.kind.items(each.value))] for number, each in changed]


class Unpacker:
    def __init__(self, other: Callable[[list[Any], Unpacker], Any], crossed: Sequence[Crossed] = ()) -> None:
        self._other, self.crossed = other, list(crossed)

    def unpack(self, packed: Any) -> Any:
        if type(packed) in _ATOMS:
            return packed
        if packed[0] == "again":
            return self.crossed[packed[1]].value
        if (kind := PLAIN.get(packed[0])) is None:
            return self._other(packed, self)
        value = (kind.make or type_named(packed[0]))(*self.unpack_all(packed[1]))
        if isinstance(kind, Mutable):
            self.crossed.append(crossed := Crossed(value, kind, []))
            crossed.items.extend(self.unpack_all(packed[2]))
            kind.fill(value, crossed.items)
        return value

    def unpack_all(self, packed: list[Any]) -> list[Any]:
        return packed if _ATOMS.issuperset(map(type, packed)) else list(map(self.unpack, packed))

    def apply(self, changes: list[Any]) -> None:
        for number, items in changes:
            self.crossed[number].kind.fill(self.crossed[number].value, self.unpack_all(items))
