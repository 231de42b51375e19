"""Overlapping waits. No thread of these outlives the call that waits for it, so it stays safe to fork."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Generic, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Background(Generic[R]):
    """A call that runs while the caller does something else. A `with` block waits for it, however that ends.

    Cheaper to import than concurrent.futures.
    """

    def __init__(self, work: Callable[[], R]) -> None:
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], R]) -> None:
        try:
            self._value = work()
        except BaseException as error:
            self._error = error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.wait()

    def wait(self) -> None:
        self._thread.join()

    def result(self) -> R:
        self.wait()
        if self._error is not None:
            raise self._error
        return self._value


def give_way() -> None:
    """Let the requests that other threads are about to send get out, before work that would hold them up."""
    time.sleep(0.005)


def each(work: Callable[[T], R], items: Iterable[T], *, width: int = 4) -> list[R]:
    """`work` on every item, `width` at a time. The first error is raised once the calls under way have ended."""
    todo = list(enumerate(items))[::-1]
    done: dict[int, R] = {}

    def drain() -> None:
        while True:
            try:
                index, item = todo.pop()
            except IndexError:
                return
            try:
                done[index] = work(item)
            except BaseException:
                todo.clear()
                raise

    threads = [Background(drain) for _ in range(min(width, len(todo)))]
    for thread in threads:
        thread.wait()
    for thread in threads:
        thread.result()
    return [done[index] for index in range(len(done))]
