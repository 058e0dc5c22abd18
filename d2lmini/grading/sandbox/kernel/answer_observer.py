"""Record an answer's results in the kernel. The grader compares them in another process."""

import pickle
import sys
from typing import Any

from d2lmini.checks import builder, interactive
from d2lmini.checks.diagnosis.pipeline import diagnose_answer
from d2lmini.checks.evaluation import Observation, observe_answer
from d2lmini.checks.session.rendering import Verdict, VerdictState
from d2lmini.checks.spec import Check
from d2lmini.grading.sandbox.protocol import CompileRequest, ObserveRequest, VerdictRequest


class AnswerObserver:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.namespace_snapshots: dict[str, dict[str, Any]] = {}  # by check file
        self.observation: Observation | None = None  # the latest; None if the name was undefined

    def record_observation(self, request: ObserveRequest) -> Any:
        """Return the observation as JSON. Hidden cases use the namespace of the visible ones."""
        check = Check(**request.check)
        if request.hidden:
            self.namespace.clear()
            self.namespace.update(self.namespace_snapshots[check.filename])
        else:
            self.namespace_snapshots[check.filename] = self.namespace.copy()
        if check.name not in self.namespace:
            self.observation = None
            return None
        try:
            self.observation = observe_answer(check, self.namespace, request.cases)
            return self.observation.to_json(check)
        finally:
            if plt := sys.modules.get("matplotlib.pyplot"):
                plt.close("all")  # otherwise the next cell would display the answer's figures

    def show_verdict(self, request: VerdictRequest) -> None:
        """Display the verdict on the latest observation, and raise unless it passed."""
        check = pickle.loads(request.pickled_check)
        if self.observation:
            verdict = diagnose_answer(check, self.namespace, self.observation)
        else:
            cause = interactive.describe_undefined(check.name, self.namespace)
            verdict = Verdict(check.title, VerdictState.NOT_CHECKED, [cause])
        interactive.report_verdict(verdict, is_graded=True, is_defined=bool(self.observation))

    def compile_check(self, request: CompileRequest) -> Any:
        return builder.serialize_check(
            request.number, request.name, request.provided_names, request.include_mistakes
        )
