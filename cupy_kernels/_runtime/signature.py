"""A kernel's signature, read from its source: the one place where parameters are declared."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cupy_kernels._types import DType

_C_TYPES = {
    "float16": "Half",
    "bfloat16": "BFloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
    "bool": "bool",
    "int8": "signed char",
    "uint8": "uint8",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "int64",
    "uint64": "uint64",
}
_DTYPE_NAMES = {c_type: name for name, c_type in _C_TYPES.items()}


@dataclass(frozen=True)
class Instance:
    """A subclass stands for the class template of its name. Its fields are the arguments."""


# A str names a functor template, which is given the kernel's type T.
TemplateValue = DType | bool | int | str | Instance


class Parameter(NamedTuple):
    """One parameter, with the template's types filled in. A void pointer has no dtype.

    An array may arrive as a number of tensor `maps`, in place of a pointer.
    """

    name: str
    declaration: str
    dtype: DType | None
    maps: int = 0

    @property
    def is_written(self) -> bool:
        return not self.declaration.startswith("const ")

    def numbered(self, number: int) -> "Parameter":
        return Parameter(f"{self.name}{number}", f"{self.declaration}{number}", self.dtype)


class Signature(NamedTuple):
    """One instance of a kernel template."""

    instance: str
    pointers: tuple[Parameter, ...]
    values: tuple[Parameter, ...]
    has_virtual_block: bool

    def call(self, vblock: str, suffix: str = "") -> str:
        """As an entry point makes it, where each name is followed by `suffix`."""
        names = [*(p.name for p in self.pointers), *(f"values.{p.name}" for p in self.values)]
        arguments = [name + suffix for name in names] + [vblock] * self.has_virtual_block
        return f"{self.instance}({', '.join(arguments)})"


def _spell(value: TemplateValue, template: Mapping[str, TemplateValue]) -> str:
    if isinstance(value, str):
        return f"{value}<{_spell(template['T'], template)}>"
    if isinstance(value, Instance):
        arguments = ", ".join(_spell(field, template) for field in vars(value).values())
        return f"{type(value).__name__}<{arguments}>"
    return _C_TYPES[value.name] if isinstance(value, np.dtype) else str(value).lower()


def _declarations(text: str, separator: str) -> list[tuple[str, str]]:
    """Split "const T* a, int b" into (type, name) pairs."""
    outside_brackets = re.split(rf"{separator}(?![^<>]*>)", text)
    pieces = (piece.rsplit(maxsplit=1) for piece in outside_brackets if piece.strip())
    return [(" ".join(c_type.split()), name) for c_type, name in pieces]


@lru_cache(maxsize=64)
def _without_comments(source: str) -> str:
    return re.sub(r"//.*", "", source)


@lru_cache(maxsize=1024)
def _definition(pattern: str, source: str) -> tuple[str, str] | None:
    """The parameters of the template that `pattern` finds, if it is one, and its group."""
    if (found := re.search(pattern, source)) is None:
        return None
    # As an optional prefix of the pattern, this would be tried at every character of the source.
    start = max(source.rfind("template <", 0, found.start()), 0)
    template = re.fullmatch(r"template <([^<>]*)>\s*", source[start : found.start()])
    return template[1] if template else "", found[1]


def _dtype(c_type: str, source: str) -> DType:
    if c_type in _DTYPE_NAMES:
        return np.dtype(_DTYPE_NAMES[c_type])
    # A struct may be a template over numbers' types and the lengths of its arrays.
    name, _, arguments = c_type.removesuffix(">").partition("<")
    struct = _definition(rf"struct {name} \{{([^}}]*)\}};", source)
    if struct is None:
        raise TypeError(f"a kernel cannot take a {c_type}: it is neither a number nor a struct")
    names = (parameter for _, parameter in _declarations(struct[0], ","))
    values = dict(zip(names, re.findall(r"\w+", arguments), strict=True))
    fields, body = [], re.sub(r"\w+", lambda word: values.get(word[0], word[0]), struct[1])
    for kind, declarator in _declarations(body, ";"):
        name, *count = re.findall(r"\w+", declarator)
        fields.append((name, _dtype(kind, source), tuple(map(int, count))))
    return np.dtype(fields, align=True)


def read_signature(source: str, kernel: str, template: Mapping[str, TemplateValue]) -> Signature:
    """Find `CK_KERNEL kernel(...)` in `source` and give its template parameters their values."""
    source = _without_comments(source)
    found = _definition(rf"CK_KERNEL {kernel}\(([^)]*)\)", source)
    if found is None:
        raise ValueError(f"the source has no kernel named {kernel}")
    names = [name for _, name in _declarations(found[0], ",")]
    if set(names) != set(template):
        raise TypeError(f"{kernel}: the template takes {names}, but got {list(template)}")
    spelt = {name: _spell(template[name], template) for name in names}

    pointers: list[Parameter] = []
    values: list[Parameter] = []
    declarations = _declarations(found[1], ",")
    has_virtual_block = ("VirtualBlock", "vblock") in declarations[-1:]
    for c_type, name in declarations[:-1] if has_virtual_block else declarations:
        c_type = re.sub(r"\w+", lambda word: spelt.get(word[0], word[0]), c_type)
        c_type = re.sub(r"Compute<(\w+)>", lambda t: t[1] if t[1] == "double" else "float", c_type)
        element = c_type.removeprefix("const ").rstrip("*&")
        if maps := re.fullmatch(r"TensorMaps<(\d+)>", element):
            declaration = f"const __grid_constant__ {element} {name}"
            pointers.append(Parameter(name, declaration, None, int(maps[1])))
        elif c_type.endswith("*"):
            dtype = None if element == "void" else _dtype(element, source)
            pointers.append(Parameter(name, f"{c_type} {name}", dtype))
        else:
            values.append(Parameter(name, f"{element} {name}", _dtype(element, source)))
    arguments = f"<{', '.join(spelt.values())}>" if names else ""
    return Signature(kernel + arguments, tuple(pointers), tuple(values), has_virtual_block)
