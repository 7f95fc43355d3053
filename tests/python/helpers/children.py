"""Running part of a test in a fresh interpreter, where it may fork, crash or run out of memory."""

import ast
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

PATIENCE = 120  # Seconds after which something counts as hung.

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux's accounting of memory"
)


def in_child(function, *arguments):
    """What a test module's function returns in a new process, which must end cleanly.

    The arguments and the result are Python literals.
    """
    module, name = function.__module__, function.__name__
    folders = [str(Path(file).parent) for file in (sys.modules[module].__file__, __file__)]
    program = (
        f"import sys; sys.path[:0] = {folders!r}\n"
        f"import {module}; print(repr({module}.{name}(*{arguments!r})))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # glibc would otherwise keep freed arrays, and hide the next call's memory in them.
        env={**os.environ, "MALLOC_MMAP_THRESHOLD_": str(1 << 20)},
    ) as child:
        try:
            output, errors = child.communicate(timeout=PATIENCE)
        except BaseException:
            # Whatever the child forked would hang on after it.
            if hasattr(os, "killpg"):
                os.killpg(child.pid, signal.SIGKILL)
            child.kill()
            raise
    assert child.returncode == 0, f"exit status {child.returncode}\n{errors}"
    assert "panicked" not in errors
    return ast.literal_eval(output.splitlines()[-1])


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.001)


def memory(field):
    """Bytes of this process: "VmRSS" now in memory, "VmHWM" the peak of that, "VmSize" mapped."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(f"{field}:"))


def peak_growth(call):
    """The result of a call, and the most memory that the call added to this process."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = memory("VmRSS")
    return call(), memory("VmHWM") - before
