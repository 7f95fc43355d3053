"""elliptope.torch behind the interface of the NumPy classes, so that one test can hold both."""

import elliptope.torch as et
import numpy as np
import torch


def _tensor(argument, dtype):
    if isinstance(argument, Distribution):
        return argument.wrapped
    array = np.array(argument)
    return torch.from_numpy(array.astype(dtype) if array.dtype.kind == "f" else array)


def _array(result):
    return result.numpy()[()] if isinstance(result, torch.Tensor) else result


class Distribution:
    def __init__(self, cls, *arguments, dtype=None, validate_args=False, **named):
        given = [*arguments, *named.values()]
        single = any(getattr(x, "dtype", None) == np.float32 for x in given)
        self.dtype = np.dtype(dtype or ("float32" if single else "float64"))

        def parameter(x):
            return (
                x.wrapped if isinstance(x, Distribution) else torch.tensor(np.array(x, self.dtype))
            )

        sizes = 1 if cls.__name__.startswith("LKJ") else 0
        named = {name: x if name == "dim" else parameter(x) for name, x in named.items()}
        arguments = *arguments[:sizes], *map(parameter, arguments[sizes:])
        # Unvalidated, it gives a value outside the support a density of 0, as NumPy classes do.
        self.wrapped = cls(*arguments, **named, validate_args=validate_args)

    def sample(self, n=(), *, rng, start=0):
        with torch.random.fork_rng():
            torch.manual_seed(rng + start)
            return _array(self.wrapped.sample(n))

    @property
    def support(self):
        return Constraint(self.wrapped.support)

    def __getattr__(self, name):
        member = getattr(self.wrapped, name)
        if not callable(member):
            return _array(member)
        return lambda *values: _array(member(*(_tensor(x, self.dtype) for x in values)))


class Constraint:
    def __init__(self, wrapped):
        self.check = lambda value: _array(wrapped.check(torch.tensor(np.array(value))))


def kl_divergence(p, q):
    return _array(et.kl_divergence(p.wrapped, q.wrapped))


def __getattr__(name):
    cls = getattr(et, name)
    return lambda *arguments, **named: Distribution(cls, *arguments, **named)
