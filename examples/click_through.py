"""Predict clicks on simulated page views, with and without rank attention.

Nothing here is real data. In the simulation an ad's appeal raises its own chance of a click and
lowers its neighbours', most of all that of the ads below it. A model that sees one ad at a time
cannot know that. Rank attention shows it the others, with weights for each two places.
"""

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from tqdm import tqdm

import cupy_kernels as ck
from examples.common import array_library, positive, to_host

Array: TypeAlias = Any

RANKS, TRAITS, HIDDEN = 3, 13, 16
# An ad's traits, and its own place as a one-hot vector.
FEATURES = TRAITS + RANKS
BATCH = 4096
# How much the appeal of the ad in each place (across) counts for a click in each place (down).
INFLUENCE = np.array([[1.0, -0.3, -0.1], [-0.8, 1.0, -0.3], [-0.6, -0.8, 1.0]])
PLACE_BIAS = np.array([-0.5, -1.0, -1.5])


class Ads(NamedTuple):
    """`logits` are the true ones, which no model sees."""

    features: Array
    table: Array
    clicks: Array
    logits: Array


def simulate(xp: Any, random: np.random.Generator, count: int) -> Ads:
    """`count` ads, on pages of one to three."""
    sizes = random.integers(1, RANKS + 1, count)
    page_view = np.repeat(np.arange(count), sizes)[:count]
    place = np.arange(count) - (sizes.cumsum() - sizes)[page_view]
    traits = random.standard_normal((count, TRAITS))
    appeals = np.zeros((count, RANKS))
    appeals[page_view, place] = traits[:, :4].sum(axis=1) / 2 + np.abs(traits[:, 4]) - 0.8
    logits = PLACE_BIAS[place] + (INFLUENCE[place] * appeals[page_view]).sum(axis=1)
    clicks = random.random(count) < ck.sigmoid(logits)
    features = np.hstack([traits, np.eye(RANKS)[place]])
    table = ck.make_rank_offset(xp.asarray(page_view), xp.asarray(place + 1), RANKS)
    return Ads(xp.asarray(features, "float32"), table, xp.asarray(clicks, "float32"), logits)


def initial_weights(xp: Any, *, attends: bool) -> dict[str, Array]:
    shapes = {"own": (FEATURES, HIDDEN), "head": (HIDDEN,)}
    shapes |= {"peers": (RANKS**2 * FEATURES, HIDDEN)} if attends else {}
    random = np.random.default_rng(0)
    return {name: xp.asarray(random.normal(0, 0.1, s), "float32") for name, s in shapes.items()}


def predict(weights: dict[str, Array], ads: Ads) -> Array:
    """Logits from one hidden layer, to which rank attention may add."""
    sums = ads.features @ weights["own"]
    if "peers" in weights:
        sums += ck.rank_attention(ads.features, ads.table, weights["peers"], check=False)
    return ck.relu(sums) @ weights["head"]


def loss(weights: dict[str, Array], ads: Ads) -> Array:
    return ck.binary_cross_entropy_with_logits(predict(weights, ads), ads.clicks)


def auc(scores: Array, clicks: Array) -> float:
    """The chance that a clicked ad scores above one that was not, for scores without ties."""
    in_order = to_host(clicks)[np.argsort(to_host(scores))].astype(np.float64)
    passed_over = np.cumsum(1 - in_order)
    return float(passed_over @ in_order / (passed_over[-1] * in_order.sum()))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.click_through", description=__doc__)
    parser.add_argument("--steps", type=positive, default=400, help="batches of simulated ads")
    steps = parser.parse_args(arguments).steps

    xp, random = array_library(), np.random.default_rng(0)
    held_out = simulate(xp, random, 16 * BATCH)
    models = {name: initial_weights(xp, attends=name == "with") for name in ("without", "with")}
    states = {name: ck.adam_state(weights) for name, weights in models.items()}
    for _ in tqdm(range(steps), desc="Training"):
        batch = simulate(xp, random, BATCH)
        for name, weights in models.items():
            ck.adam_step(weights, ck.grad(loss)(weights, batch), states[name], lr=0.01)

    print(f"AUC on {len(held_out.clicks)} held-out simulated ads")
    for name, weights in models.items():
        print(f"  {auc(predict(weights, held_out), held_out.clicks):.3f} {name} rank attention")
    print(f"  {auc(held_out.logits, held_out.clicks):.3f} from the simulation's own probabilities")


if __name__ == "__main__":
    main()
