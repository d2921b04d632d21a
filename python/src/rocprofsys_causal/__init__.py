"""Progress marks for the causal profiler rocprofsys-causal. Without the profiler, each returns at once.

```python
for batch in loader:
    train(batch)
    rocprofsys_causal.progress("step")  # throughput


@rocprofsys_causal.scope("request")  # latency
async def handle(request): ...
```
"""

import functools
import os
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

__all__ = ["begin", "end", "progress", "scope"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _find(name: str) -> Callable[[bytes], int] | None:
    if "ROCPROFSYS_CAUSAL_RUN" not in os.environ:
        return None
    import ctypes  # noqa: PLC0415

    # It keeps the GIL, so that a mark gives no other thread a turn.
    return getattr(ctypes.PyDLL(None), f"rocprofsys_causal_{name}", None)


_progress, _begin, _end = _find("progress"), _find("begin"), _find("end")


def progress(label: str = "progress") -> None:
    """Counts one finished unit of work."""
    if _progress is not None:
        _progress(label.encode(errors="replace"))


def begin(label: str) -> None:
    """Begins a request, whose latency lasts until an `end` with the same label, in any thread or process."""
    if _begin is not None:
        _begin(label.encode(errors="replace"))


def end(label: str) -> None:
    """Ends a request."""
    if _end is not None:
        _end(label.encode(errors="replace"))


class scope:  # noqa: N801
    """Makes a request of a `with` block, or of each call of a function or a coroutine function."""

    def __init__(self, label: str) -> None:
        if not isinstance(label, str):
            raise TypeError('scope needs a label, as in @scope("request")')
        self.label = label

    def __enter__(self) -> None:
        begin(self.label)

    def __exit__(self, *_: object) -> None:
        end(self.label)

    def __call__(self, function: _Function) -> _Function:
        """Without the profiler, the function is returned as it is."""
        if _begin is None:
            return function
        import inspect  # noqa: PLC0415

        def call(*arguments: object, **named: object) -> object:
            with self:
                return function(*arguments, **named)

        async def call_and_await(*arguments: object, **named: object) -> object:
            with self:
                return await function(*arguments, **named)

        def call_and_exhaust(*arguments: object, **named: object) -> Generator[object, object, object]:
            with self:
                return (yield from function(*arguments, **named))

        plain = call_and_exhaust if inspect.isgeneratorfunction(function) else call
        wrapper = call_and_await if inspect.iscoroutinefunction(function) else plain
        return cast("_Function", functools.wraps(function)(wrapper))
