"""elliptope.torch when compiled, traced or mapped, and on devices that hide their numbers."""

import numpy as np
import pytest
from optional import require
from torch_cases import (
    CHOICES,
    CONTINUOUS,
    HAS_TORCHSCRIPT,
    MATRICES,
    RELAXED,
    build,
    each_class,
    each_parameterization,
    et,
    flat,
    ignore_pytorchs_own_warnings,
    results,
    td,
    torch,
    transformed,
    weights,
)

pytestmark = ignore_pytorchs_own_warnings
assert_close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    """The first compilation turns validation off for good, so that must be undone."""
    monkeypatch.setattr(td.Distribution, "_validate_args", True)
    # PyTorch remembers which divergences were asked for, which would hide how they are found.
    monkeypatch.setattr(td.kl, "_KL_MEMOIZE", {})
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def program(name, given="logits"):
    """All of a class's results as one function of one tensor."""
    value = build(name, given=given).sample(rng=0)

    def function(x):
        own = value.to(x.device, x.dtype if value.is_floating_point() else value.dtype)
        found = results(name, x, own, given)
        return flat(found + transformed(name, x) if name in MATRICES else found)

    return function


def drawing(name, given="logits"):
    def function(x):
        dist = build(name, x, given=given, validate_args=False)
        draws = dist.rsample((4,)) if dist.has_rsample else dist.sample((4,))
        return flat([draws.to(x.dtype), dist.log_prob(draws)])

    return function


def with_gradient(function, x):
    torch.manual_seed(1)
    x = x.clone().requires_grad_()
    y = function(x)
    return y, *torch.autograd.grad(y, x, torch.ones_like(y).cumsum(0).cos())


def compiled(function, backend="aot_eager", **options):
    torch.compiler.reset()
    td.Distribution.set_default_validate_args(False)
    return torch.compile(function, fullgraph=True, backend=backend, **options)


@each_parameterization
def test_a_whole_graph_compiles(name, given):
    scores, draws = program(name, given), drawing(name, given)

    def function(x):
        return flat([scores(x), draws(x)])

    assert_close(with_gradient(compiled(function), weights()), with_gradient(function, weights()))


def test_inductor_compiles_a_masked_policy_update_for_any_batch_size():
    def update(logits):
        policy = et.Categorical(logits=logits.masked_fill(logits == 2, -torch.inf))
        kl = et.kl_divergence(policy, et.Categorical(logits=logits.flip(-1)))
        return policy.log_prob(policy.sample(rng=5)) + policy.entropy() + kl

    fast = compiled(update, "inductor", dynamic=True)
    for x in (weights(torch.float32), weights(torch.float32).repeat(3, 1)):
        assert_close(with_gradient(fast, x), with_gradient(update, x))


def test_compiled_draws_differ_within_a_call_and_between_calls():
    def twice(scale):
        dist = et.HalfCauchy(scale)
        return torch.stack([dist.sample(), dist.sample()])

    fast = compiled(twice)
    assert len(torch.cat([fast(weights()), fast(weights())]).unique()) == 24


def test_a_numpy_seed_only_breaks_the_graph():
    seed = np.random.SeedSequence(1)

    def draw(scale):
        return et.HalfCauchy(scale).sample(rng=seed)

    assert torch.equal(torch.compile(draw, backend="eager")(weights()), draw(weights()))


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def exported(function, x):
    return torch.export.export(Module(function), (x,))


def made_fx(function, x):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(function)(x)


def checkpointed(function, reentrant):
    from torch.utils.checkpoint import checkpoint

    return lambda x: checkpoint(function, x, use_reentrant=reentrant)


WRAPPERS = {
    "export": lambda function, x: exported(function, x).module(),
    "decomposed export": lambda function, x: exported(function, x).run_decompositions().module(),
    "make_fx": made_fx,
    "checkpoint": lambda function, x: checkpointed(function, False),
    "reentrant checkpoint": lambda function, x: checkpointed(function, True),
}
if HAS_TORCHSCRIPT:
    WRAPPERS["jit.trace"] = lambda function, x: torch.jit.trace(function, x, check_trace=False)


@each_class
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_trace_or_a_replay_holds_no_stale_result(name, wrapper):
    scores, draws = program(name), drawing(name)

    def function(x):
        return flat([scores(x), draws(x)])

    wrapped, found = WRAPPERS[wrapper](function, weights()), []
    for own in (wrapped, function):
        torch.manual_seed(1)
        x = (weights() + 0.5).requires_grad_()
        y = own(x)
        y.sum().backward()
        found.append((y, x.grad))
    assert_close(*found)


@pytest.mark.usefixtures("_as_accelerator")
@each_class
def test_an_accelerators_draws_keep_their_gradients_in_a_graph_without_detach(name):
    function = drawing(name)
    graph = made_fx(function, weights())
    assert_close(with_gradient(graph, weights()), with_gradient(function, weights()))


@pytest.mark.parametrize("name", CHOICES + RELAXED)
def test_a_probability_of_0_keeps_its_gradient_in_a_graph_without_detach(name):
    def function(x):
        return drawing(name, "probs")(x * torch.tensor([1, 0, 1])).clamp(min=-100)

    graph = made_fx(function, weights())
    assert_close(with_gradient(graph, weights()), with_gradient(function, weights()))


def test_the_hessian_of_kl_survives_in_a_graph_without_detach():
    def kl(x):
        return et.kl_divergence(et.Categorical(logits=held_still), et.Categorical(logits=x))

    td.Distribution.set_default_validate_args(False)
    # Rounding leaves some of these divergences below 0.
    x = torch.randn(50, 2)
    held_still = x + 0.7
    hessians = (
        torch.autograd.functional.hessian(lambda x, f=f: f(x).sum(), x)
        for f in (made_fx(kl, x), kl)
    )
    assert_close(*hessians)


if torch.__version__ >= "2.9":  # From then on, ONNX export is built on `torch.export`.

    def test_onnx_takes_scores_and_the_ways_to_draw_that_the_manual_gives():
        require("onnxscript")

        def function(x):
            choice, other = (et.Categorical(z, validate_args=False) for z in (x, x + 1))
            labels = torch.multinomial(choice.probs, 1).squeeze(-1)
            relaxed = torch.nn.functional.gumbel_softmax(choice.normalized_logits)
            scales = et.HalfCauchy(x, validate_args=False).icdf(torch.rand_like(x))
            return choice.log_prob(labels), et.kl_divergence(choice, other), relaxed, scales

        model = torch.onnx.export(Module(function).eval(), (weights(torch.float32),)).model
        assert "Multinomial" in {node.op_type for node in model.graph}
        assert len(model.graph.outputs) == 4


@each_parameterization
def test_function_transforms(name, given):
    function, stack = program(name, given), torch.stack([weights(), weights() + 1])
    jacobians = torch.func.vmap(torch.func.jacrev(function))(stack)
    assert_close(torch.func.vmap(function)(stack), torch.stack([function(x) for x in stack]))
    assert_close(jacobians, torch.stack([torch.func.jacfwd(function)(x) for x in stack]))
    assert_close(torch.func.functionalize(function)(stack[1]), function(stack[1]))


@each_class
def test_vmap_of_draws_keeps_its_kinds_of_randomness(name):
    def draw(x):
        return build(name, x).sample((40,))

    stack = torch.stack([weights(), weights() + weights().flip(0), weights()])
    with pytest.raises(RuntimeError, match="randomness"):
        torch.func.vmap(draw)(stack)
    same = torch.func.vmap(draw, randomness="same")(stack)
    assert torch.equal(same[0], same[2])
    assert not torch.equal(same[0], same[1])
    seeded = torch.func.vmap(lambda x: build(name, x).sample(5, rng=1), 1)(stack.transpose(0, 1))
    assert_close(seeded, torch.stack([build(name, x).sample(5, rng=1) for x in stack]))
    for function in (draw, lambda x: draw(weights())):
        different = torch.func.vmap(function, randomness="different")(stack)
        assert different.shape == same.shape
        assert not torch.equal(different[0], different[2])


def test_vmap_gives_each_member_its_own_parameters():
    def draw(scale):
        prior = et.HalfCauchy(scale)
        choice = et.ExpRelaxedCategorical(1 / scale, [[1.0, 1.0]] * 3)
        factors = et.LKJCholeskyCov(2, torch.ones(3), prior).sample((500,))
        return [
            x.abs().median()
            for x in (prior.sample((500,)), factors[..., 0, 0], choice.sample((500,)).amin(-1))
        ]

    scales = torch.tensor([[1.0, 1e3], [1e6, 1e9]])
    nested = torch.func.vmap(torch.func.vmap(draw, randomness="different"), randomness="different")
    for medians in nested(scales):
        assert_close(medians, scales, rtol=0.5, atol=0)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_per_sample_gradients_of_draws(name):
    def loss(x):
        return build(name, x).rsample(3, rng=0).sin().sum()

    stack = torch.stack([weights(), weights() + 1])
    expected = torch.stack([with_gradient(lambda x: loss(x)[None], x)[1] for x in stack])
    cosine = torch.ones((), dtype=torch.float64).cos()
    assert_close(torch.func.vmap(torch.func.grad(loss))(stack) * cosine, expected)


@each_class
def test_autocast_takes_no_digits(name):
    function, x = program(name), weights(torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        found = function(x)
    assert torch.equal(found, function(x))


@each_class
def test_tensor_subclasses_are_kept(name):
    class Marked(torch.Tensor):
        pass

    value = build(name).sample(rng=0)
    x = weights().as_subclass(Marked)
    found = [build(name, x).log_prob(value), build(name, x).sample()]
    if name in CONTINUOUS:
        found.append(build(name).log_prob(value.as_subclass(Marked)))
    assert {type(result) for result in found} == {Marked}


@pytest.fixture
def _gamma_on_meta_tensors(monkeypatch):
    """PyTorch 2.6 draws gamma variates on every real device, but not on this one."""
    if torch.__version__ < "2.7":
        monkeypatch.setattr(torch, "_standard_gamma", torch.rand_like)


@pytest.mark.usefixtures("_gamma_on_meta_tensors")
@each_parameterization
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nothing_goes_to_the_host(name, given, dtype):
    """A meta tensor has no numbers, so reading one or branching on one raises."""
    scores, draws = program(name, given), drawing(name, given)

    def everything(x):
        dist = build(name, x, given=given, validate_args=False)
        wider = dist.expand((4, *dist.batch_shape))
        found = [wider.sample((5,)), scores(x), draws(x)]
        if "Relaxed" not in name:
            found += [dist.mean, dist.mode, dist.variance, dist.stddev]
        if dist.has_enumerate_support:
            found.append(dist.enumerate_support())
        return [*found, *torch.autograd.grad(found[1].sum() + found[2].sum(), x)]

    class NoCore(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            assert function is not torch.ops.elliptope.sample.default
            return function(*arguments, **options or {})

    expected = everything(weights(dtype).requires_grad_())
    with NoCore():
        found = everything(weights(dtype).to("meta").requires_grad_())
    assert all(result.is_meta for result in found)
    assert [(y.shape, y.dtype) for y in found] == [(y.shape, y.dtype) for y in expected]


@pytest.mark.usefixtures("_gamma_on_meta_tensors")
def test_numbers_on_the_cpu_go_to_the_device_of_the_rest():
    x, one, off = weights(torch.float32).to("meta"), torch.tensor(1.0), {"validate_args": False}
    dists = [
        et.RelaxedOneHotCategorical(one, logits=x, **off),
        et.ExpRelaxedCategorical(0.5, logits=x, **off),
        et.LKJCov(3, x[:, 0], et.HalfCauchy(1.0), **off),
        et.LKJCholeskyCov(3, one, et.HalfCauchy(x, **off), **off),
    ]
    found = [dist.log_prob(dist.rsample(rng=rng)) for dist in dists for rng in (None, 0)]
    found += [dist.entropy() for dist in dists[1:]] + [dist.mean for dist in dists[2:]]
    found += [et.HalfCauchy(1.0, **off).log_prob(x), et.LKJ(3, **off).log_prob(dists[2].sample())]
    found.append(et.kl_divergence(et.LKJ(3), et.LKJ(3, x, **off)))
    found.append(et.kl_divergence(et.LKJCov(3, 1.0, et.HalfCauchy(1.0)), dists[2]))
    assert all(result.is_meta for result in found)


@each_parameterization
@pytest.mark.parametrize("rng", [None, 2**70])
def test_the_operator_passes_opcheck(name, given, rng):
    calls = []

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            if getattr(function, "namespace", None) == "elliptope":
                calls.append((function, arguments))
            return function(*arguments, **options or {})

    dist = build(name, weights(torch.float32 if rng else torch.float64), given=given)
    with Recorder():
        (dist.expand((4, *dist.batch_shape)) if rng else dist).sample((2,) if rng else (), rng=rng)
    [(operator, arguments)] = calls
    torch.library.opcheck(operator, arguments)


# `opcheck` itself reads the gradient of a copy that it makes.
@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
def test_the_operators_of_the_pathwise_gradient_pass_opcheck():
    eta = weights()[0].requires_grad_()
    torch.library.opcheck(torch.ops.elliptope.follow, (eta, et.LKJCholesky(3, eta).sample((2,))))
    torch.library.opcheck(torch.ops.elliptope.beta_slope, (weights() / 5, weights(), weights() + 1))


def test_the_decision_on_positive_definiteness_passes_opcheck():
    matrices = build("LKJCov").sample(2, rng=0)
    for value in (matrices, matrices[0, 0].T, matrices[:0]):
        torch.library.opcheck(torch.ops.elliptope.is_positive_definite, (value,))
