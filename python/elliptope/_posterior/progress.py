"""A bar that follows chains while they run in the core."""

from __future__ import annotations

import sys
import threading
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from .._core import Progress
from .._extras import needs

if TYPE_CHECKING:
    from collections.abc import Iterator

_REFRESH_SECONDS = 0.1


@contextmanager
def followed(is_shown: bool | None) -> Iterator[Progress]:
    """What the chains count in. ``None`` shows a bar on a terminal, if tqdm is installed."""
    progress, is_over = Progress(), threading.Event()
    if is_shown is None:
        is_shown = bool(sys.stderr and sys.stderr.isatty() and find_spec("tqdm"))
    if not is_shown:
        yield progress
        return
    with needs("progress=True", "tqdm"):
        from tqdm.auto import tqdm

    def follow() -> None:
        is_last = False
        while not is_last:
            is_last = is_over.wait(_REFRESH_SECONDS)
            done, bar.total = progress.counts()
            bar.update(done - bar.n)

    # The calling thread runs chains itself, so another one draws the bar.
    with tqdm(unit="draw") as bar:
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield progress
        finally:
            is_over.set()
            follower.join()
