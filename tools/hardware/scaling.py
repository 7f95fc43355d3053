"""How much quicker large calls are on more threads."""

from collections.abc import Iterator
from functools import partial

import elliptope as el
import numpy as np
from report import REHEARSING, Call, print_header, print_row, seconds

#: The numbers in a large result.
SIZE = 1 << (18 if REHEARSING else 25)
LARGE_DIM = 300 if REHEARSING else 2000


def workloads() -> Iterator[tuple[str, Call]]:
    for dim in (3, 50, 1000):
        draws = max(SIZE // dim**2, 1)
        yield f"`LKJCholesky.sample`, dim {dim}", partial(el.LKJCholesky(dim).sample, draws, rng=0)

    factors, matrices, draws = el.LKJCholesky(50, 2.0), el.LKJ(50, 2.0), SIZE // 50**2
    out = factors.sample(draws, rng=0)
    yield "the same at dim 50, with `out=`", partial(factors.sample, draws, rng=0, out=out)
    forms = partial(factors.sample_quadratic_form, np.ones(50), draws, rng=0)
    yield "quadratic forms, dim 50", forms
    yield "`LKJ.sample`, dim 50", partial(matrices.sample, draws, rng=0)
    yield "`LKJ.log_prob`, dim 50", partial(matrices.log_prob, matrices.sample(draws, rng=0))

    large = el.LKJ(LARGE_DIM, 2.0)
    yield f"`LKJ.sample`, one of dim {LARGE_DIM}", partial(large.sample, rng=0)
    yield f"`LKJ.log_prob`, one of dim {LARGE_DIM}", partial(large.log_prob, large.sample(rng=0))

    scale = el.HalfCauchy(1.0)
    yield f"`HalfCauchy.sample`, {SIZE:,}", partial(scale.sample, SIZE, rng=0)
    for size in (SIZE, 100_000):
        yield f"`HalfCauchy.log_prob`, {size:,}", partial(scale.log_prob, scale.sample(size, rng=0))
    choice = el.OneHotCategorical(logits=np.linspace(0, 1, 32))
    yield f"one-hot draws, {SIZE // 32:,} × 32", partial(choice.sample, SIZE // 32, rng=0)


def main() -> None:
    most = el.get_num_threads()
    counts = sorted({min(count, most) for count in (1, 4, 16, most)})
    caption = "Milliseconds on one thread, and the speed-up on more, in float64."
    print_header(caption, "work", "1 thread", *(f"{count} threads" for count in counts[1:]))
    for name, call in workloads():
        times = []
        for count in counts:
            el.set_num_threads(count)
            times.append(seconds(call))
        print_row(name, 1e3 * times[0], *(times[0] / time for time in times[1:]))


if __name__ == "__main__":
    main()
