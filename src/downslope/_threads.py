"""Independent jobs on Python's threads, for work that is nearly all in kernels or NumPy."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context


def in_threads[Item, Result](
    job: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    abandon: Callable[[], None] = lambda: None,
) -> list[Result]:
    """Each job sees the caller's `config_context`. `abandon` cuts jobs short after a failure."""
    if threads == 1:
        return [job(item) for item in items]
    waiting, results = deque(enumerate(items)), {}

    def work() -> None:
        try:
            while True:
                try:
                    number, item = waiting.popleft()
                except IndexError:
                    return
                results[number] = job(item)
        except BaseException:
            waiting.clear()
            abandon()
            raise

    with ThreadPoolExecutor(threads - 1) as pool:
        helpers = [pool.submit(copy_context().run, work) for _ in range(threads - 1)]
        work()
        for helper in helpers:
            helper.result()
    return [results[number] for number in range(len(results))]
