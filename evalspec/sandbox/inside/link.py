"""One end of the pipes between two processes, by which each can use the other's objects."""

from __future__ import annotations

import _thread
import builtins
import collections
import copy
import enum
import importlib
import json
import operator
import sys
import types
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

from evalspec.sandbox.inside.endings import FROM_AFAR
from evalspec.sandbox.inside.values import (
    PLAIN,
    Mutable,
    Packer,
    Unpacker,
    as_container,
    is_constant,
    name_of,
    plain_kind,
    type_named,
)

_encode, _decode = json.JSONEncoder(check_circular=False).encode, json.JSONDecoder().decode
_ARITHMETIC = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
ORDERING = ("lt", "le", "gt", "ge")
# An object could answer these as it likes, so `Link.operate` decides whether it is asked.
OPERATORS = (*_ARITHMETIC, *(f"i{name}" for name in _ARITHMETIC), *ORDERING)
# A reference forwards each of these special methods as it is.
_FORWARDED: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("getitem", "setitem", "delitem")},
    **{name: getattr(builtins, name) for name in ("setattr", "delattr", "reversed", "format")},
    # These show the object nothing of the other end's, so it could as well have given their result in its own place.
    **{name: getattr(operator, name) for name in ("neg", "pos", "invert", "abs", "index")},
    **{name: getattr(builtins, name) for name in ("int", "float", "round", "bool", "hash", "str", "repr")},
    "copy": copy.copy,
    "subclasscheck": lambda kind, other: issubclass(other, kind),
    "instancecheck": lambda kind, value: isinstance(value, kind),
    "enter": lambda value: value.__enter__(),
}
# A reference has these only if its object does, since programs look for them, as `callable` does.
_OPTIONAL = ("call", "iter", "next", "len")
# All that a reference forwards.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **_FORWARDED,
    **{name: getattr(operator, f"__{name}__") for name in (*OPERATORS, "eq", "contains")},
    "call": lambda function, arguments, named: function(*arguments, **dict(named)),
    **{name: getattr(builtins, name) for name in ("iter", "next", "len")},
    "container": as_container,
    "deepcopy": copy.deepcopy,
    "getattr": getattr,
    "exit": lambda value, error: value.__exit__(error and type(error), error, None),
}
_OPEN_NAMES = {f"__{name}__" for name in ("name", "qualname", "dict", "doc", *_OPTIONAL)}
# The methods of a reference that a constant has too.
_OF_A_CONSTANT = ("__class__", "__getattr__", "__copy__", "__deepcopy__", "__str__", "__repr__", "__format__")
# A reference to one of these passes for it in `isinstance`.
_KNOWN_TYPES = {kind.__name__: kind for kind in (types.GeneratorType, dict, list, set)}


class Link:
    """While one end waits for a reply, it serves the other's requests, so that a function can be passed as a value."""

    def __init__(self, reading: int, writing: int) -> None:
        self.operations = dict(OPERATIONS)
        self.gives_objects = False  # whether the other end expects those of this program's classes, and not only data
        self._input, self._output = open(reading, "rb"), open(writing, "wb")  # noqa: SIM115 (they last to the end)
        self._lock = _thread.RLock()
        self._own: dict[int, Any] = {}  # what the other end has references to, by id
        self._theirs: dict[int, Any] = {}  # what stands here for each of its objects
        self._their_ids: dict[int, int] = {}  # by the id of what stands for one

    def ask(self, operation: str, *arguments: Any) -> Any:
        with self._lock:
            packer = Packer(self._pack)
            self._send(["request", operation, packer.pack_all(arguments)])
            try:
                while (message := self._receive())[0] == "request":
                    self._serve(*message[1:])
                ending, changes, packed = message
                unpacker = Unpacker(self._unpack, packer.crossed)
                unpacker.apply(changes)
                value = unpacker.unpack(packed)
            except Exception as error:  # which must not pass for one that the operation raised
                self.lost(error)
        if ending == "raised":
            raise self.as_raised(value, operation)
        return value

    def serve(self) -> NoReturn:
        while True:
            self._serve(*self._receive()[1:])

    def lost(self, error: Exception | None) -> NoReturn:
        """The other end has gone, or has sent what could not be read."""
        raise NotImplementedError

    def perform(self, operation: str, arguments: list[Any]) -> Any:
        return self.operations[operation](*arguments)

    def as_raised(self, error: BaseException, operation: str) -> BaseException:
        return error

    def traceback_for(self, error: BaseException) -> str:
        return ""

    def holds(self, container: Reference, value: Any) -> bool:
        return bool(self.ask("contains", container, value))

    def operate(self, operation: str, *operands: Any) -> Any:
        return self.ask(operation, *operands)

    def _serve(self, operation: str, packed: list[Any]) -> None:
        unpacker = Unpacker(self._unpack)
        arguments = unpacker.unpack_all(packed)

        def reply(ending: str, value: Any) -> list[Any]:
            packer = Packer(self._pack, unpacker.crossed)
            return [ending, packer.changes(), packer.pack(value)]

        try:
            message = reply("returned", self.perform(operation, arguments))
        except BaseException as error:
            message = reply("raised", error)
        with self._lock:
            self._send(message)

    def _send(self, message: list[Any]) -> None:
        line = _with_long_integers(_encode, message)
        try:
            self._output.write(line.encode() + b"\n")
            self._output.flush()
        except OSError:
            self.lost(None)

    def _receive(self) -> Any:
        if not (line := self._input.readline()).endswith(b"\n"):
            self.lost(None)
        return _with_long_integers(_decode, line.decode())

    def _pack(self, value: Any, packer: Packer) -> list[Any]:
        if id(value) in self._their_ids:
            return ["yours", self._their_ids[id(value)]]
        if isinstance(value, types.ModuleType):
            return ["module", value.__name__]
        if isinstance(value, BaseException):
            attributes = tuple(item for item in vars(value).items() if not item[0].startswith("_"))
            arguments = OSError.__reduce__(value)[1] if isinstance(value, OSError) else value.args  # with its file
            parts = [type(value), arguments, attributes, str(value), self.traceback_for(value)]
            return ["error", *packer.pack_all(parts)]
        if isinstance(value, type) and (name_of(value) in PLAIN or getattr(builtins, value.__name__, None) is value):
            return ["type", name_of(value)]
        plain = plain_kind(value)
        if plain and not is_constant(value) and not (self.gives_objects and isinstance(plain, Mutable)):
            return packer.pack_data(value)
        self._own[id(value)] = value
        if isinstance(value, type) and issubclass(value, BaseException):
            bases = tuple(base for base in value.__bases__ if issubclass(base, BaseException))
            return ["error type", id(value), value.__module__, value.__name__, packer.pack(bases)]
        shape = packer.pack_all(_shape_of(type(value)))  # type: ignore[arg-type]
        data = packer.pack_data(value) if plain and is_constant(value) else None
        if isinstance(value, enum.Enum):
            return ["member", id(value), *shape, data, value.name]
        return ["coroutine" if isinstance(value, types.CoroutineType) else "object", id(value), *shape, data]

    def _unpack(self, packed: list[Any], unpacker: Unpacker) -> Any:
        kind, key, *rest = unpacker.unpack_all(packed)
        if kind == "yours":
            return self._own[key]
        if kind == "module":
            return _module(key)
        if kind == "error":
            return _error(key, *rest)
        if kind == "type":
            return _type(key)
        if kind == "member" and rest[-1] in (members := getattr(_twin(rest[0]), "__members__", {})):
            return members[rest[-1]]
        if key not in self._theirs:
            self._theirs[key] = _error_type(*rest) if kind == "error type" else self._stand_in(*rest[:3])
            self._their_ids[id(self._theirs[key])] = key
        return _awaiting(self, self._theirs[key]) if kind == "coroutine" else self._theirs[key]

    def _stand_in(self, classes: tuple[str, ...], methods: tuple[str, ...], data: Any) -> Any:
        """A constant, such as a member of an IntEnum, is its data, and only its further attributes are asked for."""
        if data is None:
            return _reference_type(classes, methods)(self)
        base: Any = tuple if isinstance(data, tuple) else type(data)
        constant = base.__new__(_constant_type(classes, type(data)), data)  # type: ignore[arg-type]
        constant._evalspec_link = self
        return constant


@cache
def _shape_of(kind: type) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of it and its bases, and of the optional methods that it has."""
    methods = (name for name in _OPTIONAL if any(vars(base).get(f"__{name}__") for base in kind.__mro__))
    return tuple(base.__name__ for base in kind.__mro__), tuple(methods)


@cache
def _reference_type(classes: tuple[str, ...], methods: tuple[str, ...]) -> type[Reference]:
    own: dict[str, Any] = {f"__{name}__": _forwarded(name) for name in _OPTIONAL if name in methods}
    if "call" in methods:
        own["__call__"] = _call
    own["__doc__"] = property(lambda self: self.__getattr__("__doc__"))
    return type(classes[0], (Reference,), {**own, "__slots__": (), "_evalspec_classes": classes})


@cache
def _constant_type(classes: tuple[str, ...], base: type) -> type:
    if not issubclass(base, (int, float, str, tuple)):
        raise TypeError(f"a {base.__name__} is no constant")
    own = {name: vars(Reference)[name] for name in _OF_A_CONSTANT}
    # A value that is made from one, as by a named tuple's _replace, stands for nothing, and so is plain.
    own["__new__"] = lambda kind, /, *arguments, **named: base(*arguments, **named)
    if hasattr(base, "_make"):
        own["_make"] = base._make
    return type(classes[0], (base,), {**own, "__module__": "__main__", "_evalspec_classes": classes})


def _call(reference: Reference, /, *arguments: Any, **named: Any) -> Any:
    return reference._evalspec_link.ask("call", reference, arguments, tuple(named.items()))


def _forwarded(operation: str) -> Callable[..., Any]:
    return lambda self, *arguments: self._evalspec_link.ask(operation, self, *arguments)


def _twin(classes: Sequence[str]) -> type | None:
    """The first of these classes that this side's program defines too."""
    kinds = map(vars(sys.modules["__main__"]).get, classes)
    return next((kind for kind in kinds if issubclass(type(kind), type) and kind.__module__ == "__main__"), None)


class Reference:
    """Stands for an object of the other process."""

    __slots__ = ("__weakref__", "_evalspec_link")
    _evalspec_classes: tuple[str, ...]
    __array_ufunc__ = None

    def __init__(self, link: Link) -> None:
        object.__setattr__(self, "_evalspec_link", link)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So `isinstance` accepts it, and the `__eq__` of this side's class compares its attributes."""
        known = (_KNOWN_TYPES[name] for name in self._evalspec_classes if name in _KNOWN_TYPES)
        return _twin(self._evalspec_classes) or next(known, type(self))

    def __deepcopy__(self, copied: object) -> Any:
        return self._evalspec_link.ask("deepcopy", self)

    def __getattr__(self, name: str) -> Any:
        # Libraries look for names such as __array_interface__ and __unittest_skip__, and obey what they find.
        if name.startswith("__") and name not in _OPEN_NAMES:
            raise AttributeError(name)
        try:
            return self._evalspec_link.ask("getattr", self, name)
        except AttributeError:  # the code gets the tests' classes without their methods
            if isinstance(method := getattr(_twin(self._evalspec_classes), name, None), types.FunctionType):
                return types.MethodType(method, self)
            raise

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Reference):
            return self._evalspec_link.ask("eq", self, other)
        if isinstance(other, (dict, list, set, collections.deque)):  # its items are compared here, unseen by it
            items = self._evalspec_link.ask("container", self)
            return not isinstance(items, Reference) and items == other
        return NotImplemented

    def __contains__(self, value: object) -> bool:
        return bool(self._evalspec_link.holds(self, value))

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> bool:
        if isinstance(error, AssertionError):  # it may neither see a failed test nor swallow it
            self._evalspec_link.ask("exit", self, AssertionError())
            return False
        return bool(self._evalspec_link.ask("exit", self, error))


def _operator(operation: str, order: int) -> Callable[..., Any]:
    return lambda self, other: self._evalspec_link.operate(operation, *(self, other)[::order])


for _name in _FORWARDED:
    setattr(Reference, f"__{_name}__", _forwarded(_name))
for _name in OPERATORS:
    setattr(Reference, f"__{_name}__", _operator(_name, 1))
for _name in _ARITHMETIC:
    setattr(Reference, f"__r{_name}__", _operator(_name, -1))


async def _awaiting(link: Link, coroutine: Reference) -> Any:
    return link.ask("await", coroutine)


def _module(name: str) -> types.ModuleType:
    if "__main__" in name or name.startswith("evalspec."):
        raise ImportError(f"the module {name} cannot be passed")
    return importlib.import_module(name)


def _type(name: str) -> type:
    kind = type_named(name) if name in PLAIN else getattr(builtins, name.removeprefix("builtins."))
    if not isinstance(kind, type):
        raise TypeError(f"{name} is no type")
    return kind


def _is_error_type(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseException)


def _error_type(module: str, name: str, bases: tuple[type, ...]) -> Any:
    """This process's class of that name, or else a new one with no code of its own."""
    with suppress(ImportError):
        if _is_error_type(kind := vars(sys.modules.get(module) or _module(module)).get(name)):
            return kind
    if not bases or not all(map(_is_error_type, bases)):
        raise TypeError(f"{name} is no exception")
    return type(name, bases, {"__module__": "__main__", "__str__": _text_of})


def _text_of(error: BaseException) -> str:
    return str(vars(error).get("_evalspec_text", BaseException.__str__(error)))


def _error(kind: Any, arguments: tuple[Any, ...], attributes: Any, text: str, trace: str) -> BaseException:
    if not _is_error_type(kind):
        raise TypeError("it is no exception")
    error: BaseException = kind.__new__(kind, *arguments)
    with suppress(TypeError):  # it fills in such as a StopIteration's value
        next(base for base in kind.__mro__ if base.__module__ == "builtins").__init__(error, *arguments)
    vars(error).update(item for item in attributes if not item[0].startswith("_"))
    vars(error).update({"_evalspec_text": str(text), FROM_AFAR: str(trace)})
    return error


def _with_long_integers(convert: Callable[[Any], Any], value: Any) -> Any:
    try:
        return convert(value)
    except ValueError:
        limit = sys.get_int_max_str_digits()
        sys.set_int_max_str_digits(0)
        try:
            return convert(value)
        finally:
            sys.set_int_max_str_digits(limit)
