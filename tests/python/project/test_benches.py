"""The benchmarks still run, and their check can tell a wrong answer."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import elliptope as el
import numpy as np
import pytest
from optional import require

BENCHES = Path(__file__).parents[3] / "benches"
mistake = runpy.run_path(str(BENCHES / "answers.py"))["mistake"]


def run(script, *arguments):
    command = [sys.executable, "-X", "utf8", BENCHES / script, *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    return done.stdout


def test_every_side_agrees_at_tiny_sizes(tmp_path):
    for module in ("scipy", "torch"):
        require(module)
    first = tmp_path / "first.json"
    run("compare.py", "--smoke", "--json", first)
    assert all(result["peers"] for result in json.loads(first.read_text())["results"])
    assert "first (16)" in run("compare.py", "^HalfCauchy", "--smoke", "--against", first)


@pytest.mark.parametrize(
    ("law", "other", "draws"),
    [
        (el.HalfCauchy(1.0), el.HalfCauchy(1.2), 20_000),
        (el.LKJ(4, 1.0), el.LKJ(4, 1.5), 20_000),
        (el.LKJ(128, 1.0), el.LKJ(128, 20.0), 4),
        (el.OneHotCategorical([1, 1, 1]), el.OneHotCategorical([1, 1, 1.5]), 20_000),
    ],
)
def test_draws_of_another_law_are_a_mistake(law, other, draws):
    expected = law.sample(draws, rng=0)
    assert mistake(law.sample(draws, rng=1), expected, "float64", random=True) is None
    assert mistake(other.sample(draws, rng=1), expected, "float64", random=True)


def test_other_values_are_a_mistake():
    values = np.linspace(1, 2, 9)
    assert mistake(values + 1e-9, values, "float64", random=False) is None
    for wrong in (values + 1e-4, values[1:], values * np.nan):
        assert mistake(wrong, values, "float64", random=False)
