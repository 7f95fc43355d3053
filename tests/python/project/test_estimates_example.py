"""The example on real prices computes what it says, and the manual shows what it prints."""

import runpy
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from optional import require

ROOT = Path(__file__).parents[3]


def test_the_volatilities(capsys, tmp_path):
    require("pandas")
    require("matplotlib").use("agg")
    example = runpy.run_path(str(ROOT / "examples" / "portfolio_volatility.py"))
    table = example["main"](picture=tmp_path / "correlations.png")
    require("matplotlib.pyplot").close("all")
    assert capsys.readouterr().out in (ROOT / "docs" / "estimates.md").read_text(encoding="utf-8")

    returns = example["monthly_returns"]()
    realised = returns.mean(axis=1).std() * np.sqrt(12)
    assert_allclose(table.loc["as estimated", "median"], realised)
    assert table.loc["around the estimate", "5%"] < realised < table["95%"].max()
    assert table.loc["hardware at 0.95", "median"] > realised
