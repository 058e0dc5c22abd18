"""Send requests to a kernel, and replay them in a new one after a crash or a timeout."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from d2lmini.course.environments.requirements import LessonRequirements
from d2lmini.course.outputs import CellOutput, parse_kernel_outputs, sanitize_text
from d2lmini.grading.autograder.preloads import get_interpreter
from d2lmini.grading.models.issues import IssueCode
from d2lmini.grading.sandbox import client
from d2lmini.grading.sandbox.client import KernelClient, KernelLostError
from d2lmini.grading.sandbox.protocol import CellFailure, CellRequest, KernelRequest, KernelSetup

MAX_RESTARTS = 30

type RequestKey = tuple[int, str]  # the cell's index, and a label such as CELL
CELL = "cell"


@dataclass(frozen=True)
class Timeouts:
    cell_seconds: float = 60
    notebook_seconds: float = 900


@dataclass
class TimeBudget:
    """The seconds that remain for all runs that share this object."""

    seconds: float = math.inf


@dataclass(frozen=True)
class CellOutcome:
    """The result of one request, or of all requests for one code cell."""

    outputs: list[CellOutput] = field(default_factory=list)
    failure: CellFailure | None = None
    value: float | bool | None = None  # of a test's last expression
    credit: float = 0  # the fraction of the points that the passing parts of a check earn
    data: Any = None  # the untrusted JSON payload of a request that executes no cell
    has_always_equal_value: bool = False  # a test compared a value that equals everything
    has_reported_failure: bool = False  # a test's own code wrote to stderr
    has_written_files: bool = False  # by this cell or an earlier one
    reverted_names: tuple[str, ...] = ()  # their values differed from those under Run All
    stop_reason: str = ""  # completes "The code ...", if it was stopped or never run
    stop_at: int | None = None  # the index of the statement that was stopped
    is_private: bool = False  # only markers may see the outputs
    review_code: IssueCode | None = None  # why this test needs a review


type RequestFilter = Callable[[RequestKey, Mapping[RequestKey, CellOutcome]], bool]


@dataclass(frozen=True)
class KernelRunner:
    setup: KernelSetup
    timeouts: Timeouts
    modules: tuple[str, ...]  # to preload
    sandboxed: bool
    total_budget: TimeBudget = field(default_factory=TimeBudget)
    requirements: LessonRequirements = field(default_factory=LessonRequirements)

    def run_requests(
        self,
        requests: Mapping[RequestKey, KernelRequest],
        should_send: RequestFilter = lambda key, outcomes: True,
    ) -> dict[RequestKey, CellOutcome]:
        """Return the outcome of each request that `should_send` accepts, given earlier outcomes.

        If a statement terminates the kernel, the requests are replayed without that statement.
        """
        outcomes: dict[RequestKey, CellOutcome] = {}
        budget = min(self.timeouts.notebook_seconds, self.total_budget.seconds)
        has_directory = bool(self.setup.working_directory)
        interpreter = get_interpreter(self.requirements)
        for _ in range(MAX_RESTARTS + 1):
            if budget <= 0:
                break
            kernel = client.create_kernel(self.modules, self.sandboxed, has_directory, interpreter)
            try:
                kernel.start(self.setup)
                if self._run_in_kernel(kernel, requests, should_send, outcomes, budget):
                    return outcomes
            finally:
                kernel.stop()
                self.total_budget.seconds -= kernel.seconds_spent
            budget -= kernel.seconds_spent
        reason = f"was stopped {MAX_RESTARTS} times"
        if budget <= 0:
            reason = f"used up its {self.timeouts.notebook_seconds:g} seconds"
        unfinished = _create_stopped_outcome(f"was not finished, because the notebook {reason}")
        return dict.fromkeys(requests, unfinished) | outcomes

    def _run_in_kernel(
        self,
        kernel: KernelClient,
        requests: Mapping[RequestKey, KernelRequest],
        should_send: RequestFilter,
        outcomes: dict[RequestKey, CellOutcome],
        budget: float,
    ) -> bool:
        """Update `outcomes` in place. Return whether `kernel` survived all `requests`."""
        for key, request in requests.items():
            previous = outcomes.get(key, CellOutcome())
            if not should_send(key, outcomes):
                outcomes.pop(key, None)
            elif truncated := truncate_request(request, previous):
                timeout = min(self.timeouts.cell_seconds, budget - kernel.seconds_spent)
                try:
                    outcome = parse_reply(kernel.run_request(truncated, timeout))
                except KernelLostError as error:
                    if kernel.seconds_spent < budget:
                        # After a second stop, the kernel's statement index is not trusted.
                        stop_at = 0 if previous.stop_reason else error.statement
                        outcomes[key] = _create_stopped_outcome(str(error), stop_at)
                    return False
                stopped = replace(previous, outputs=outcome.outputs)
                outcomes[key] = stopped if previous.stop_reason else outcome
        return True


def truncate_request(request: KernelRequest, previous: CellOutcome) -> KernelRequest | None:
    """Return `request` limited to the statements before `previous.stop_at`, or None if empty."""
    if not previous.stop_reason:
        return request
    if isinstance(request, CellRequest) and previous.stop_at:
        return replace(request, stop_at=previous.stop_at)
    return None


def _create_stopped_outcome(reason: str, stop_at: int | None = None) -> CellOutcome:
    message = f"The code {reason}." if stop_at is None else f"The code {reason}, and was stopped."
    failure = CellFailure("Stopped", message, message, message)
    return CellOutcome(failure=failure, stop_reason=reason, stop_at=stop_at)


def parse_reply(reply: dict[str, Any]) -> CellOutcome:
    """Return the outcome in `reply`, which is untrusted: student code may have written it."""
    value, names = reply.get("value"), reply.get("overridden")
    names = names[:20] if isinstance(names, list) else []
    return CellOutcome(
        outputs=parse_kernel_outputs(reply["outputs"]),
        failure=_parse_failure(reply["error"]) if "error" in reply else None,
        value=value if isinstance(value, float | bool) else None,
        data=reply.get("data"),
        has_always_equal_value=reply.get("always_equal") is True,
        has_reported_failure=reply.get("has_reported_failure") is True,
        has_written_files=reply.get("has_written_files") is True,
        reverted_names=tuple(n[:50] for n in names if isinstance(n, str) and n.isidentifier()),
    )


def _parse_failure(error: object) -> CellFailure:
    fields = error if isinstance(error, dict) else {}
    texts = {}
    for key in ("name", "diagnosis", "mistake", "detail", "missing_module"):
        value = fields.get(key)
        texts[key] = sanitize_text(value[:5000]) if isinstance(value, str) else ""
    return CellFailure(**texts, hidden=fields.get("hidden") is True)
