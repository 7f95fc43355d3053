"""From an expert's sheet of correlations to a valid matrix, and to the risk that stays in doubt.

The sheet is invented, with the usual damage: one triangle, no diagonal, blanks, spaces around the
labels, and entries that contradict each other. Needs pandas and the extra `plot`.
"""

from pathlib import Path

import elliptope as el
import numpy as np
import pandas as pd

#: The standard deviation of each line's yearly loss, in millions.
EXPOSURES = {"Fire": 12, "Flood": 9, "Storm": 15, "Motor": 6, "Liability": 10, "Cyber": 8}


def main(picture="expert_matrix.png", draws=100_000, seed=7):
    """Print the repair and the risk, and save the picture. Return the matrix and the risks."""
    sheet = pd.read_csv(Path(__file__).parent / "data" / "expert.csv", index_col=0)

    # No two lines offset each other, and the entry for floods and storms rests on real claims.
    weights = pd.DataFrame(np.nan, sheet.index, sheet.index)
    weights.loc["Storm", "Flood"] = 100
    repaired = el.nearest_correlation(
        sheet, weights=weights, lower=0, min_eigenvalue=0.01, decimals=4
    )
    print(repaired)
    el.plot(repaired, before=sheet).figure.savefig(picture, dpi=90)

    # An entry that was given is right to within 0.1, and a blank may be anything positive.
    is_given = sheet.notna().to_numpy()
    lower = repaired.sub(0.1).clip(lower=0).where(is_given | is_given.T, 0)
    upper = repaired.add(0.1).clip(upper=1).where(is_given | is_given.T)
    plausible = el.ConditionalLKJ(len(sheet), lower=lower, upper=upper)

    exposures = pd.Series(EXPOSURES)
    risks = np.sqrt(plausible.sample_quadratic_form(exposures, draws, rng=seed))
    low, high = np.quantile(risks, [0.05, 0.95])
    risk = np.sqrt(exposures @ repaired.to_numpy() @ exposures)
    print(f"\nStandard deviation of the total loss: {risk:.1f} as repaired,")
    print(f"and from {low:.1f} to {high:.1f} under 90% of the matrices within the ranges")
    return repaired, risks


if __name__ == "__main__":
    main()
