"""Tasks on a Dask cluster, where one that ends its worker's process fails no other."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker, as_completed


class Task(NamedTuple):
    key: Any
    arguments: tuple[Any, ...]
    is_isolated: bool = False


class TaskQueue[R]:
    """Calls of `function`, in the order of submission.

    When a worker dies, Dask blames every task that was assigned to it. Such a task is therefore
    repeated once nothing else runs, and fails only if the worker dies then too.
    """

    def __init__(self, client: Client, function: Callable[..., R]) -> None:
        self._client, self._function, self._submitted_count = client, function, 0
        self._completed = as_completed(loop=client.loop)
        self._active: dict[Future, Task] = {}
        self._suspects: deque[Task] = deque()

    @property
    def active_count(self) -> int:
        """The number of tasks that are on the cluster."""
        return len(self._active)

    @property
    def has_tasks(self) -> bool:
        return bool(self._active or self._suspects)

    def submit_task(self, key: Any, *arguments: Any) -> None:
        self._start_task(Task(key, arguments))

    def _start_task(self, task: Task) -> None:
        future = self._client.submit(self._function, *task.arguments, pure=False, priority=-self._submitted_count)
        self._submitted_count += 1
        self._active[future] = task
        self._completed.add(future)

    def wait_for_outcome(self) -> tuple[Any, R | Exception]:
        """Return the key of the next task that ends, and its result or exception."""
        while True:
            if not self._active:
                self._start_task(self._suspects.popleft()._replace(is_isolated=True))
            future = next(self._completed)
            task = self._active.pop(future)
            try:
                outcome = future.result()
            except Exception as error:
                outcome = error
            future.release()
            if task.is_isolated or not isinstance(outcome, KilledWorker):
                return task.key, outcome
            self._suspects.append(task)


def map_groups[T, R](
    client: Client, function: Callable[[list[T]], list[R]], items: Sequence[T], groups: Sequence[Sequence[int]]
) -> Iterator[tuple[int, R | Exception]]:
    """Call `function` with each group of `items`, and yield each item's index and its result or exception.

    The members of a group that fails are repeated separately.
    """
    queue = TaskQueue(client, function)
    for group in groups:
        queue.submit_task(group, [items[index] for index in group])
    while queue.has_tasks:
        group, outcome = queue.wait_for_outcome()
        if not isinstance(outcome, Exception):
            yield from zip(group, outcome, strict=True)
        elif len(group) == 1:
            yield group[0], outcome
        else:
            for index in group:
                queue.submit_task([index], [items[index]])
