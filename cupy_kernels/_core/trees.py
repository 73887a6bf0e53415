"""Nested dicts, lists and tuples. Anything else is a leaf, but None is a tree without leaves."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, TypeAlias

Tree: TypeAlias = Any

BRANCHES = dict, list, tuple


def mapped(f: Callable[[Any], Any], tree: Tree) -> Tree:
    if not isinstance(tree, BRANCHES):
        return None if tree is None else f(tree)
    if isinstance(tree, dict):
        # A copy keeps a subclass, whatever its constructor takes.
        result = copy(tree)
        for key, item in tree.items():
            result[key] = mapped(f, item)
        return result
    return getattr(tree, "_make", type(tree))([mapped(f, item) for item in tree])


def copied(tree: Tree) -> Tree:
    """New branches, with the same leaves."""
    return mapped(lambda leaf: leaf, tree)


def skeleton(tree: Tree) -> Tree:
    """Its structure, which keeps no leaf alive."""
    return mapped(lambda _: 0, tree)


def leaves(tree: Tree) -> list[Any]:
    return matched("", tree, tree)


def rebuilt(like: Tree, items: Iterable[Any]) -> Tree:
    """A tree with these leaves."""
    remaining = iter(items)
    return mapped(lambda _: next(remaining), like)


def paths(tree: Tree) -> list[str]:
    """Of its leaves, such as "['fc'][0]"."""
    if not isinstance(tree, BRANCHES):
        return [""] * (tree is not None)
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return [f"[{key!r}]{path}" for key, item in items for path in paths(item)]


def _describe(tree: Tree) -> str:
    if isinstance(tree, dict):
        return f"a dict with the keys {list(tree)}"
    return f"a sequence of {len(tree)}" if isinstance(tree, BRANCHES) else type(tree).__name__


def matched(label: str, like: Tree, tree: Tree) -> list[Any]:
    """What `tree` has in the place of each leaf of `like`. A dict's order makes no difference."""
    if not isinstance(like, BRANCHES):
        return [] if like is None else [tree]
    if isinstance(like, dict):
        keys: Any = like.keys()
        fits = isinstance(tree, dict) and tree.keys() == keys
    else:
        keys, fits = range(len(like)), isinstance(tree, list | tuple) and len(tree) == len(like)
    if not fits:
        raise ValueError(f"{label} must be {_describe(like)}, not {_describe(tree)}")
    found = []
    for key in keys:
        if isinstance(item := like[key], BRANCHES):
            found += matched(f"{label}[{key!r}]", item, tree[key])
        elif item is not None:
            found.append(tree[key])
    return found
