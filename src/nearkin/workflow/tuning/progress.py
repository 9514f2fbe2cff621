"""Progress and cancellation for folds that are tuned on several threads."""

import threading
from collections.abc import Callable

Progress = Callable[[str, int, int], None]


class ProgressTracker:
    """Counts the steps of all folds. If one fails in a `with` block, the others raise at a `check`."""

    def __init__(self, stage: str, total: int, progress: Progress | None) -> None:
        self._stage, self._done, self._total, self._progress = stage, -1, total, progress
        self._lock = threading.Lock()
        self._failure: BaseException | None = None
        self.step()

    def step(self) -> None:
        """Report one more step done."""
        self.check()
        with self._lock:
            self._done += 1
            if self._progress:
                self._progress(self._stage, self._done, self._total)

    def check(self) -> None:
        """Raise the error, or the Ctrl-C, that another thread met."""
        if self._failure:
            raise self._failure

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._failure = self._failure or error
