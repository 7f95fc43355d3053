"""Try every distribution that SciPy lists as a marginal of a copula.

    python tools/scipy_marginals.py [--seconds 90] [NAME ...]

Each must agree with its own quantile function, or be refused with the cause. The test suite has the
quick ones. This prints a line for each, with the processor's time, and fails if any disagrees.
"""

import argparse
import signal
import sys
import time
from pathlib import Path

import elliptope as el

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python/helpers"))
from marginals import LISTED, disagreements, listed


class OutOfTime(BaseException):
    pass


def stop(*_):
    raise OutOfTime


def verdict(marginal):
    """What became of a marginal, and the seconds until it was tabulated or refused."""
    began = time.process_time()
    try:
        el.Copula([marginal], latent=[[1.0]])
    except ValueError as error:
        return f"refused: {error}", time.process_time() - began
    seconds = time.process_time() - began
    wrong = disagreements(marginal, 400 if seconds < 0.5 else 40)
    return f"DISAGREES at the tails {wrong[:3]}" if wrong else "agrees", seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="SciPy's names; by default, all")
    parser.add_argument("--seconds", type=float, default=90, help="the limit for each")
    options = parser.parse_args()
    signal.signal(signal.SIGPROF, stop)
    failures = 0
    for key, (name, _) in LISTED.items():
        if options.names and name not in options.names:
            continue
        signal.setitimer(signal.ITIMER_PROF, options.seconds)
        try:
            text, seconds = verdict(listed(key))
        except OutOfTime:
            text, seconds = "OUT OF TIME", options.seconds
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(f"{key:44} {seconds:7.3f} s  {text}", flush=True)
        failures += text[0].isupper()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
