"""Seeded random calls of every family."""

from math import prod

from tests.support.draws import Draws
from tests.support.families import merged

MOST_ELEMENTS = 2**31
FAMILIES = merged("DRAWS")


def draw(family, random):
    """A call whose arrays would fit a card."""
    while True:
        case = FAMILIES[family](Draws(random))
        if max(map(prod, case.all_shapes().values())) <= MOST_ELEMENTS:
            return case
