"""Progress bars, which show only in a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn


@contextmanager
def progress_bar(title: str, steps: int | None, wanted: bool) -> Iterator[Callable[[float], None]]:
    """A function that takes the steps done so far or, without `steps`, the share of the whole."""
    console = Console(stderr=True)
    visible = wanted and (console.is_terminal or console.is_jupyter)
    text, bar, share, _ = Progress.get_default_columns()
    columns = text, bar, share if steps is None else MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not visible) as progress:
        line = progress.add_task(title, total=1 if steps is None else steps)
        yield lambda done: progress.update(line, completed=done)
