"""Make a check return: count the iterations of an answer's loops, and limit its running time."""

import ast
import ctypes
import gc
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType

from d2lmini.checks import static_analysis
from d2lmini.checks.reachability import get_cell_source, iter_nested_code

FREE_TOOL_IDS = 3, 4  # those that `sys.monitoring` reserves for no debugger or profiler
# A `for` loop is seldom endless, and may well visit each of a million values.
FOR_LOOP_FACTOR = 20

# These are never freed, since that makes Python instrument every function again on its next call.
_idle_tool_ids: list[int] = []


class IterationLimitError(BaseException):
    """A loop passed its budget of iterations. No `except Exception` in an answer catches this."""


class CheckTimeoutError(BaseException):
    """The code in a `limit_time` block ran for too long."""


class LoopCounter:
    """Counts each loop's iterations since it was entered, so that nested loops do not add up."""

    def __init__(self, max_iterations: float) -> None:
        self.max_iterations = max_iterations
        self.longest_count = 0
        # For each function, the loops that it is in: [offset of the loop's start, iterations].
        self._stacks: dict[CodeType, list[list[int]]] = defaultdict(list)

    def reset_counts(self, code: CodeType) -> None:
        self._stacks[code].clear()

    def count_iteration(self, frame: FrameType, start_offset: int) -> None:
        stack = self._stacks[frame.f_code]
        while stack and stack[-1][0] > start_offset:
            stack.pop()
        if not stack or stack[-1][0] < start_offset:
            stack.append([start_offset, 0])
        count = stack[-1][1] = stack[-1][1] + 1
        if count > self.longest_count:
            self.longest_count = count
        if count % self.max_iterations == 0:
            self._enforce_limit(frame, start_offset, count)

    def _enforce_limit(self, frame: FrameType, start_offset: int, count: int) -> None:
        source = get_cell_source(frame.f_code)
        spans = frame.f_code.co_lines()
        start_line = next(line for start, end, line in spans if start <= start_offset < end)
        lines = [line for line in (start_line, frame.f_lineno) if line]
        loops = [
            node
            for node in static_analysis.list_nodes(static_analysis.parse_or_empty(source))
            if isinstance(node, ast.For | ast.While)
            and all(node.lineno <= line <= (node.end_lineno or 0) for line in lines)
        ]
        loop = loops[-1] if loops else None
        if isinstance(loop, ast.While) or count >= self.max_iterations * FOR_LOOP_FACTOR:
            line = loop.lineno if loop else min(lines)
            text = "".join(source.splitlines()[line - 1 : line]).strip()
            raise IterationLimitError(
                f"The loop in line {line}, `{text}`, had not ended after {count:,} iterations."
            )


@contextmanager
def monitor_loops(
    functions: Iterable[CodeType],
    on_iteration: Callable[[FrameType, int], None],
    on_call: Callable[[CodeType], None] | None = None,
) -> Iterator[None]:
    """Call `on_iteration(frame, start_offset)` each time a loop in `functions` repeats.

    `on_call(code)` is called when one of `functions` starts. No other code is slowed down.
    """
    monitoring, events = sys.monitoring, sys.monitoring.events

    def handle_jump(code: CodeType, source_offset: int, target_offset: int) -> None:
        if target_offset <= source_offset:
            on_iteration(sys._getframe(1), target_offset)

    def handle_start(code: CodeType, offset: int) -> None:
        if on_call:
            on_call(code)

    monitored = [each for function in functions for each in iter_nested_code(function)]
    tool_id = _idle_tool_ids.pop() if _idle_tool_ids else _reserve_tool_id()
    if tool_id is None:  # an answer that runs its own check, which the outer checks monitor
        yield
        return
    try:
        monitoring.register_callback(tool_id, events.JUMP, handle_jump)
        monitoring.register_callback(tool_id, events.PY_START, handle_start)
        for code in monitored:
            monitoring.set_local_events(tool_id, code, events.JUMP | events.PY_START)
        yield
    finally:
        for code in monitored:
            monitoring.set_local_events(tool_id, code, events.NO_EVENTS)
        _idle_tool_ids.append(tool_id)


def _reserve_tool_id() -> int | None:
    for tool_id in FREE_TOOL_IDS:
        if sys.monitoring.get_tool(tool_id) is None:
            sys.monitoring.use_tool_id(tool_id, "d2lmini")
            return tool_id
    return None


@contextmanager
def defer_full_collections() -> Iterator[None]:
    """Collect only young garbage in the block. A notebook's whole heap takes up to 0.3 s."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], 10**9)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def limit_time(seconds: float) -> Iterator[None]:
    """Raise `CheckTimeoutError` in the block after `seconds`, on any system and in any thread.

    A call into compiled code finishes first.
    """
    thread_id, is_finished = ctypes.c_ulong(threading.get_ident()), threading.Event()
    set_exception = ctypes.pythonapi.PyThreadState_SetAsyncExc

    def interrupt_block() -> None:
        # Several times, since a bare `except:` in the block catches it.
        for timeout in [seconds, *[1] * 10]:
            if is_finished.wait(timeout):
                return
            set_exception(thread_id, ctypes.py_object(CheckTimeoutError))

    timer = threading.Thread(target=interrupt_block, daemon=True)
    timer.start()
    try:
        yield
    finally:
        is_finished.set()
        timer.join()
