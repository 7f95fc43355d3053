"""What must not change unannounced: seeded draws, and the pickles of every release.

The Rust tests read the same draws. To pin them anew, and to keep the pickles of a new version, run
this file as a script, and say in the changelog that seeded values have changed. Write new
pickles under the oldest NumPy, which cannot read those of NumPy 2.
"""

import json
import pickle
from pathlib import Path

import elliptope as el
import numpy as np
import pytest

PINNED = Path(__file__).parents[2] / "pinned.json"
PICKLES = Path(__file__).parents[1] / "pickles"
PINS = json.loads(PINNED.read_text())
#: The portable kernels do not fuse products, so they round differently.
CLOSE = {"float32": 1e-3, "float64": 1e-10}


def make(pin):
    if pin["class"] == "Copula":  # A marginal is some observations, or the rate of an Exponential.
        given = pin["arguments"]["marginals"]
        marginals = [it if isinstance(it, list) else el.Exponential(it) for it in given]
        return el.Copula(**pin["arguments"] | {"marginals": marginals})
    arguments = dict(pin["arguments"], dtype=pin["dtype"])
    if "scale_prior" in arguments:
        arguments["scale_prior"] = el.HalfCauchy(arguments["scale_prior"], dtype=pin["dtype"])
    if isinstance(arguments.get("known"), list):
        arguments["known"] = np.array(arguments["known"], float)  # JSON has null for NaN.
    return getattr(el, pin["class"])(**arguments)


def observe(pin):
    """The last few numbers of a pin's draws, and a checksum of the bits of all of them."""
    draws = make(pin).sample(pin["draws"], rng=pin["seed"], start=pin["start"])
    numbers = draws.astype(np.float64).ravel()
    checksum = 0
    for bits in numbers.view(np.uint64).tolist():
        checksum = (checksum ^ bits ^ bits >> 32) * 0x100_0000_01B3 % 2**64
    return {"last": numbers[-6:].tolist(), "checksum": f"{checksum:016x}"}


def test_every_class_is_pinned_in_both_precisions():
    exported = [getattr(el, name) for name in el.__all__]
    classes = {c for c in exported if isinstance(c, type) and issubclass(c, el.Distribution)}
    expected = {(c.__name__, dtype) for c in classes - {el.Distribution} for dtype in CLOSE}
    expected.remove(("Copula", "float32"))
    assert {(pin["class"], pin["dtype"]) for pin in PINS} == expected


@pytest.mark.parametrize("pin", PINS, ids=lambda pin: f"{pin['class']}-{pin['dtype']}")
def test_seeded_draws_have_not_changed(pin):
    observed, close = observe(pin), CLOSE[pin["dtype"]]
    np.testing.assert_allclose(observed["last"], pin["last"], rtol=close, atol=close)
    if el.instruction_set() != "portable":
        assert observed["checksum"] == pin["checksum"]


def test_this_version_has_its_pickles():
    assert (PICKLES / f"{el.__version__}.pickle").exists()


@pytest.mark.parametrize("file", sorted(PICKLES.glob("*.pickle")), ids=lambda file: file.stem)
def test_the_pickles_of_every_release_load(file):
    for pin, loaded in pickle.loads(file.read_bytes()):
        fresh = make(pin)
        assert (type(loaded), repr(loaded)) == (type(fresh), repr(fresh))
        np.testing.assert_array_equal(loaded.sample(3, rng=1), fresh.sample(3, rng=1), strict=True)


def test_pickles_of_format_2_keep_their_labels():
    """These were built from pandas objects, which they do not need in order to load."""
    prior, choices = pickle.loads((PICKLES / "labelled-0.2.0.pkl").read_bytes())
    assert (prior.labels, choices.labels) == (("bond", "stock"), ("walk", "bus", "car"))
    fresh = [el.LKJCov(2, 2.0, el.HalfNormal([0.01, 0.3])), el.Categorical([[1, 2, 3], [3, 2, 1]])]
    for loaded, twin in zip((prior, choices), fresh, strict=True):
        np.testing.assert_array_equal(loaded.sample(3, rng=1), twin.sample(3, rng=1), strict=True)


def pin_anew():
    if el.instruction_set() == "portable":
        raise SystemExit("pin on a processor with FMA")
    lines = [json.dumps(pin | observe(pin)) for pin in PINS]
    PINNED.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    if not (file := PICKLES / f"{el.__version__}.pickle").exists():
        recipes = [{key: pin[key] for key in ("class", "dtype", "arguments")} for pin in PINS]
        file.write_bytes(pickle.dumps([(recipe, make(recipe)) for recipe in recipes], protocol=4))


if __name__ == "__main__":
    pin_anew()
