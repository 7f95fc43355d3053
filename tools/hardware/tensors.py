"""`elliptope.torch` on CUDA tensors: its answers, and its speed beside `torch.distributions`."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import elliptope.torch as et
import torch
from report import REHEARSING, Call, print_header, print_row, seconds, skip

sys.path.append(str(Path(__file__).parents[2] / "tests" / "python" / "helpers"))
from lkj_checks import assert_binomial, assert_lkj_law

DEVICE = "cpu" if REHEARSING else "cuda"
#: Each makes a distribution from a positive tensor of shape (2, 3).
CLASSES: dict[str, Callable[[torch.Tensor], Any]] = {
    "HalfCauchy": et.HalfCauchy,
    "LKJCholesky": lambda x: et.LKJCholesky(3, x[:, 0]),
    "LKJ": lambda x: et.LKJ(3, x[:, 0]),
    "LKJCholeskyCov": lambda x: et.LKJCholeskyCov(3, x[:, 0], et.HalfCauchy(x)),
    "LKJCov": lambda x: et.LKJCov(3, x[:, 0], et.HalfCauchy(x)),
    "Categorical": lambda x: et.Categorical(logits=x),
    "OneHotCategorical": lambda x: et.OneHotCategorical(logits=x),
    "ExpRelaxedCategorical": lambda x: et.ExpRelaxedCategorical(x[0, 0], logits=x),
    "RelaxedOneHotCategorical": lambda x: et.RelaxedOneHotCategorical(x[0, 0], logits=x),
}


def check_against_the_cpu(make: Callable[[torch.Tensor], Any]) -> None:
    """Draws are on the device, and their densities and gradients there are the CPU's."""
    parameter = torch.tensor([[1.5, 2.0, 4.0], [3.0, 1.0, 2.5]], dtype=torch.float64)
    draws = make(parameter.to(DEVICE)).sample((100,))
    assert draws.device.type == DEVICE
    answers = []
    for device in (DEVICE, "cpu"):
        x = parameter.to(device).clone().requires_grad_()
        density = make(x).log_prob(draws.to(device))
        assert density.device.type == device
        answers.append([density.cpu(), torch.autograd.grad(density.sum(), x)[0].cpu()])
    torch.testing.assert_close(*answers)


def check_laws() -> None:
    def sample(dist: Any, draws: int, _start: int) -> Any:
        return dist.sample((draws,)).cpu().numpy()

    for dim, eta in [(3, 0.75), (17, 2.5)]:
        dist = et.LKJCholesky(dim, torch.tensor(eta, device=DEVICE))
        assert_lkj_law(partial(sample, dist), dim, eta, "float32")
    draws, probs = 10**6, torch.tensor([1e-4, 0.0, 0.3, 0.6999], device=DEVICE)
    labels = et.Categorical(probs).sample((draws,))
    assert_binomial("labels", labels.bincount().cpu().numpy(), draws, probs.double().cpu().numpy())


def update(library: Any, logits: torch.Tensor, labels: torch.Tensor) -> None:
    """A policy gradient's step."""
    dist = library.Categorical(logits=logits, validate_args=False)
    torch.autograd.grad((dist.log_prob(labels) + dist.entropy()).sum(), logits)


def draw_labels(library: Any, logits: torch.Tensor) -> None:
    library.Categorical(logits=logits, validate_args=False).sample()


def draw_factors(library: Any, dim: int, eta: torch.Tensor, draws: int) -> None:
    library.LKJCholesky(dim, eta, validate_args=False).sample((draws,))


def workloads() -> Iterator[tuple[str, Callable[[Any], None]]]:
    for rows, categories in [(256, 18), (4096, 1000), (64, 50_000)]:
        logits = torch.randn(rows, categories, device=DEVICE, requires_grad=True)
        labels = torch.randint(categories, (rows,), device=DEVICE)
        size = f"{rows:,} × {categories:,}"
        yield f"categorical update, {size}", partial(update, logits=logits, labels=labels)
        yield f"categorical draws, {size}", partial(draw_labels, logits=logits.detach())
    eta = torch.tensor(1.5, device=DEVICE)
    for dim, most in [(4, 10**6), (50, 20_000)]:
        draws = most // 100 if REHEARSING else most
        work = partial(draw_factors, dim=dim, eta=eta, draws=draws)
        yield f"LKJ draws, {draws:,} of dim {dim}", work


def finish(call: Call) -> None:
    call()
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def main() -> None:
    if DEVICE == "cuda" and not torch.cuda.is_available():
        skip("PyTorch sees no CUDA device")
    name = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU"
    print(f"PyTorch {torch.__version__} on {name}.")
    torch.manual_seed(0)
    for name, make in CLASSES.items():
        check_against_the_cpu(make)
        print(f"{name} has the CPU's densities and gradients.")
    check_laws()
    print("LKJ and categorical draws follow their laws.")

    print_header("Milliseconds, float32.", "work", "ours", "`torch.distributions`", "speed-up")
    for name, work in workloads():
        ours, theirs = (
            seconds(partial(finish, partial(work, library)))
            for library in (et, torch.distributions)
        )
        print_row(name, 1e3 * ours, 1e3 * theirs, theirs / ours)


if __name__ == "__main__":
    main()
