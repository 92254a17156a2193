"""Frozen dataclasses whose fields describe and check themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache, reduce
from operator import or_
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from engine.base.storage import rebuild
from engine.errors import InputError

T = TypeVar("T")
Naming = Literal["name", "flag", "caption"]  # of a setting: in Python, on the command line, in the page

_WANTED: dict[Any, str] = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    int | Literal["mix"]: "a whole number or mix",
    tuple[str, ...]: "text or a list of texts",
}


def setting(
    default: T, about: str, low: float | None = None, high: float | None = None, label: str = ""
) -> T:
    """Declare a field of a `Settings` class. Pass `dataclasses.MISSING` as the default to require it.

    `label` is what the page calls it, where that is not just its name in words.
    """
    return field(default=default, metadata={"about": about, "low": low, "high": high, "label": label})


@dataclass(frozen=True)
class Setting:
    """All that a flag or a form needs to know about one field."""

    name: str
    kind: Any  # the annotation, less `| None`
    default: Any
    about: str
    low: float | None
    high: float | None
    label: str

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def caption(self) -> str:
        return f"“{self.label or self.name.replace('_', ' ').capitalize()}”"

    @property
    def choices(self) -> tuple[Any, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()

    def accept(self, value: Any) -> Any:
        """The value in the setting's own type, such as 5 for JSON's 5.0 or a tuple for a list."""
        if value is self.default:
            return value
        try:
            if isinstance(value, bool) and self.kind is not bool:
                raise ValueError  # pydantic would take it for 0 or 1.
            is_plain = type(value) is self.kind and str(value).isascii()  # Other text may be ill-formed.
            typed = value if is_plain else rebuild(self.kind, value)  # That waits for pydantic to load.
        except ValueError:
            wanted = _WANTED.get(self.kind, "a list of whole numbers")
            wanted = f"one of {', '.join(self.choices)}" if self.choices else wanted
            raise SettingError("{} must be {}, not {!r}.", self, wanted, value) from None
        if isinstance(typed, str):
            return typed
        if self.low is not None and not typed >= self.low:
            raise SettingError("{} must be at least {:g}, not {:g}.", self, self.low, typed)
        if self.high is not None and not typed <= self.high:
            raise SettingError("{} must be at most {:g}, not {:g}.", self, self.high, typed)
        return typed


class SettingError(InputError):
    """Takes a `str.format` template and its values. Each front end has its own name for a `Setting`."""

    def worded(self, naming: Naming) -> str:
        template, *values = self.args
        return str(template.format(*(getattr(v, naming) if isinstance(v, Setting) else v for v in values)))

    def __str__(self) -> str:
        return self.worded("name")


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for name, declared in describe(type(self)).items():
            object.__setattr__(self, name, declared.accept(getattr(self, name)))

    @classmethod
    def declared(cls, name: str) -> Setting:
        return describe(cls)[name]

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        for name in values:
            if name not in describe(cls):
                raise InputError(f"there is no setting called {name}.")
        return cls(**values)


def describe(settings: type[Settings]) -> Mapping[str, Setting]:
    """The fields of a settings class, by name."""
    return _describe(cast(type, settings))


@cache
def _describe(settings: type) -> Mapping[str, Setting]:
    hints = get_type_hints(settings)
    return {
        each.name: Setting(each.name, _required(hints[each.name]), each.default, **each.metadata)
        for each in fields(settings)
    }


def _required(annotation: Any) -> Any:
    if get_origin(annotation) not in (Union, UnionType):
        return annotation
    return reduce(or_, (option for option in get_args(annotation) if option is not NoneType))
