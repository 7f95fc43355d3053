"""The examples of whole jobs compute what they say."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optional import require
from scipy import stats


def example(name):
    return runpy.run_path(str(Path(__file__).parents[3] / "examples" / f"{name}.py"))


@pytest.fixture
def picture(tmp_path):
    require("pandas")
    require("matplotlib").use("agg")
    yield tmp_path / "picture.png"
    require("matplotlib.pyplot").close("all")
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("ignore::FutureWarning:arviz", "ignore::DeprecationWarning:arviz")
def test_the_penguins(picture, capsys):
    require("arviz")
    table, fit, gentoos = example("penguins")["main"](picture)
    assert "Student-t rows" in capsys.readouterr().out

    # Pooling the species makes this correlation negative.
    pair = ["bill length", "bill depth"]
    within = table[pair] - table.groupby("species")[pair].transform("mean")
    drawn = fit.posterior["corr"].sel(variate=pair[0], other_variate=pair[1])
    assert table[pair].corr().iloc[0, 1] < -0.2
    assert drawn.mean() == pytest.approx(within.corr().iloc[0, 1], abs=0.01)
    real = table.loc[table["species"] == "Gentoo", gentoos.columns]
    assert (abs(gentoos.mean() - real.mean()) < 0.1 * real.std()).all()


def test_the_experts_matrix(picture):
    repaired, risks = example("expert_matrix")["main"](picture, draws=2000)
    assert repaired.equals(repaired.round(4))
    assert np.linalg.eigvalsh(repaired)[0] >= 0.01
    assert repaired.loc["Storm", " Flood"] == pytest.approx(0.9, abs=0.005)
    assert 38 < risks.min() < risks.max() < 45


def test_the_loss_book_against_scipy():
    book = example("loss_book")

    def by_scipy(matrices, years, rng):
        roots = np.linalg.cholesky(2 * np.sin(np.pi / 6 * matrices))
        chances = stats.norm.cdf(roots @ rng.standard_normal((len(roots), 4, years)))
        return sum(it.ppf(chances[:, j]) for j, it in enumerate(book["LOSSES"].values())).T

    ours, theirs = (book["main"](10, 20_000, simulate=it) for it in (book["simulate"], by_scipy))
    assert_allclose(np.mean(ours, axis=1), np.mean(theirs, axis=1), rtol=0.025)


def test_the_ordinal_study():
    bias, coverage = example("ordinal_study")["main"](replications=4000)
    assert abs(bias).max() < 0.006
    assert coverage[0] == pytest.approx(0.95, abs=0.015)
    assert coverage[-1] < 0.91
