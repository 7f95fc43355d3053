"""What a process does to a GPU: forks, signals, memory caps, exits and missing drivers."""

import atexit
import ctypes
import os
import platform
import signal
import sys
import threading
import time
from pathlib import Path

import elliptope as el
import numpy as np
import pytest
from children import in_child, memory, needs_fork, needs_linux, peak_growth, wait_for

DIST = el.LKJCholesky(50, 2.0, dtype="float32")
LARGEST = el.LKJCholesky(4096, dtype="float32")
needs_alarms = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs SIGALRM")


def draw(dist=DIST, **options):
    return dist.sample(3, rng=1, device=el.gpu.adapters()[0], **options)


def draw_without_end():
    """Hours of work on any device, for a result of 40 MB."""
    LARGEST.sample_quadratic_form(np.ones(4096), 10**7, device=el.gpu.adapters()[0])


def failure(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except BaseException as error:
        return f"{type(error).__name__}: {error}"
    return "no failure"


def without_drivers():
    maps = Path("/proc/self/maps").read_text()
    os.environ["VK_ICD_FILENAMES"] = os.environ["VK_DRIVER_FILES"] = "/nonexistent.json"
    found = el.gpu.adapters()
    return "libvulkan" in maps, found, failure(DIST.sample, device="gpu"), DIST.sample(2).shape


@needs_linux
def test_graphics_libraries_are_optional():
    loaded_by_import, found, message, shape = in_child(without_drivers)
    assert not loaded_by_import
    assert found == []
    assert message.startswith("RuntimeError: no hardware GPU")
    assert shape == (2, 50, 50)


def in_fork(call):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.write(writing, failure(call).encode())
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    return os.read(reading, 1000).decode()


def fork_around_first_use():
    before = in_fork(draw)
    device, expected = el.gpu.adapters()[0], draw()
    # This thread holds the device, and its lock, as the others fork.
    busy = threading.Thread(target=DIST.sample, args=[20_000], kwargs={"device": device})
    busy.start()
    after = [in_fork(call) for call in (draw, lambda: DIST.sample(device="gpu"), DIST.sample)]
    busy.join()
    return before, after, np.array_equal(draw(), expected)


@needs_fork
def test_a_child_forked_after_first_use_is_refused(device):
    before, (chosen, hardware, cpu), parent_works = in_child(fork_around_first_use)
    assert before == cpu == "no failure"
    assert chosen == hardware
    assert chosen.startswith("RuntimeError: this process was forked")
    assert "spawn" in chosen
    assert parent_works


def interrupt(waiting, draws_again):
    expected = draw()
    if waiting:
        threading.Thread(target=draw_without_end, daemon=True).start()
        time.sleep(0.2)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    return failure(draw_without_end), not draws_again or np.array_equal(draw(), expected)


@needs_alarms
@pytest.mark.parametrize("waiting", [False, True], ids=["running", "waiting for its turn"])
def test_ctrl_c_ends_a_call(device, waiting):
    """With `waiting`, the process also exits while another thread's call runs."""
    assert in_child(interrupt, waiting, not waiting) == ("KeyboardInterrupt: ", True)


def begin_to_exit(moment):
    """What goes on after the exit handlers, when the driver would be unloaded."""
    outcomes, threads = [], []

    def start(call):
        threads.append(threading.Thread(target=lambda: outcomes.append(failure(call)), daemon=True))
        threads[-1].start()

    if moment == "loading the driver":
        start(draw_without_end)
        wait_for(lambda: "libvulkan" in Path("/proc/self/maps").read_text())
    elif moment == "running and waiting":
        draw()
        start(draw_without_end)
        start(draw_without_end)
        time.sleep(0.3)
    elif moment == "after an interrupt":
        interrupt(waiting=False, draws_again=False)

    atexit._run_exitfuncs()
    before = time.process_time()
    time.sleep(0.3)
    # A software driver that still had work would spend this process's time on it.
    is_quiet = time.process_time() - before < 0.02
    outcomes += [failure(el.gpu.adapters), failure(DIST.sample, device="gpu")]
    for thread in threads:
        thread.join()
    return is_quiet, set(outcomes)


@needs_linux
@pytest.mark.parametrize(
    "moment", ["before any use", "loading the driver", "running and waiting", "after an interrupt"]
)
def test_nothing_is_in_the_driver_at_exit(device, moment):
    refusal = "SystemExit: the GPU cannot be used once the interpreter has begun to exit"
    assert in_child(begin_to_exit, moment) == (True, {refusal})


def exit_in_a_fork():
    draw()
    threading.Thread(target=draw_without_end, daemon=True).start()
    time.sleep(0.2)

    def exit_or_die():
        # The signal ends a child that waits for the thread, which it does not have.
        signal.alarm(10)
        atexit._run_exitfuncs()

    return in_fork(exit_or_die)


@needs_fork
def test_a_forked_child_does_not_wait_for_its_parents_calls(device):
    assert in_child(exit_in_a_fork) == "no failure"


def call_from_a_signal_handler():
    def handler(*_):
        raise LookupError(np.array_equal(draw(), expected))

    expected = draw()
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    return failure(draw_without_end)


@needs_alarms
def test_a_signal_handler_can_use_the_device(device):
    assert in_child(call_from_a_signal_handler) == "LookupError: True"


def draw_rounding_up():
    upward = {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]
    assert ctypes.CDLL("libm.so.6").fesetround(upward) == 0
    return draw().tobytes()


@needs_linux
def test_the_shader_does_not_depend_on_the_mode_of_the_thread_that_compiles_it(device):
    assert in_child(draw_rounding_up) == draw().tobytes()


def exhaust_memory():
    import resource

    expected, out = draw(), np.ones((3, 4096, 4096), np.float32)
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + (40 << 20), limits[1]))
    message = failure(draw, LARGEST, out=out)
    resource.setrlimit(resource.RLIMIT_AS, limits)
    return message, bool(out.all()), np.array_equal(draw(), expected)


def largest_growth():
    draw()
    out, device = np.ones((6, 4096, 4096), np.float32), el.gpu.adapters()[0]
    return peak_growth(lambda: LARGEST.sample(len(out), out=out, device=device))[1]


@pytest.fixture
def _device_memory_is_the_process(device):
    if not (device.is_software and sys.platform == "linux"):
        pytest.skip("only a software adapter's memory can be capped and watched")


@pytest.mark.usefixtures("_device_memory_is_the_process")
def test_exhausted_device_memory_is_a_memory_error():
    message, untouched, works_afterwards = in_child(exhaust_memory)
    assert message.startswith("MemoryError: the GPU is out of memory")
    assert untouched
    assert works_afterwards


@pytest.mark.usefixtures("_device_memory_is_the_process")
def test_device_memory_is_bounded():
    assert in_child(largest_growth) < 400 << 20
