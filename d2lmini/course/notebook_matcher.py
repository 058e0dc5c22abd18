"""Match a submitted notebook to its source, by content and then by file name."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from nbformat import NotebookNode

from d2lmini.course.notebook_spec import NotebookSpec, extract_content_features


class NotebookMatcher:
    """An index of the content features of a course's notebooks."""

    def __init__(self, specs: Iterable[NotebookSpec]) -> None:
        self.specs = {spec.name: spec for spec in specs}
        # Duplicate assignments count once.
        distinct = {frozenset(spec.content_features) for spec in self.specs.values()}
        self.feature_counts = Counter(feature for each in distinct for feature in each)

    def match_notebook(
        self, notebook: NotebookNode, filename: str, expected: Collection[str] = ()
    ) -> NotebookSpec | None:
        """Return the spec that `notebook` answers, or None.

        A tie goes to an `expected` assignment, and then to the one that `filename` names. If
        `notebook` contains two lessons, an `expected` one is preferred.
        """
        features = extract_content_features(notebook.cells)

        def compute_rank(spec: NotebookSpec) -> tuple[float, bool, tuple[bool, ...], int]:
            # Lessons share boilerplate, so rarer features have more weight.
            shared = sorted(features & spec.content_features)
            weight = sum(self.feature_counts[feature] ** -2 for feature in shared)
            is_expected = spec.assignment_id in expected
            path_rank = _match_path(spec, filename)
            return round(weight, 6), is_expected, path_rank, -len(spec.content_features)

        plausible = [spec for spec in self.specs.values() if _is_plausible_match(spec, features)]
        # A copy of the solutions without nbgrader metadata must not outrank the graded source.
        graded = (each for each in plausible if each.graded_cells)
        covered = [each for each in graded if _compute_coverage(each, features) > 0.8]
        plausible = [each for each in plausible if each.graded_cells or not covered]
        best = max(plausible, key=compute_rank, default=None)
        if best is None:
            return None
        if expected and best.assignment_id not in expected:
            pasted = self.find_pasted_specs(notebook, best)
            pasted = [each for each in pasted if each.assignment_id in expected]
            best = max(pasted, key=compute_rank, default=best)
        # Two drafts in one assignment differ by less than a student adds, so the name decides.
        drafts = [each for each in covered if each.assignment_id == best.assignment_id]
        return next((each for each in drafts if _match_path(each, filename)[0]), best)

    def find_duplicates(self, spec: NotebookSpec) -> list[NotebookSpec]:
        """Return the specs of other assignments that have the same content features as `spec`."""
        return [
            other
            for other in self.specs.values()
            if other.assignment_id != spec.assignment_id
            and other.graded_cells
            and other.content_features == spec.content_features
        ]

    def find_pasted_specs(self, notebook: NotebookNode, spec: NotebookSpec) -> list[NotebookSpec]:
        """Return the specs other than `spec` with over half their own features in `notebook`."""
        features = extract_content_features(notebook.cells) - spec.content_features
        return [
            other
            for other in self.specs.values()
            if other.graded_cells
            and len(features & other.content_features)
            > max(1, 0.5 * len(other.content_features - spec.content_features))
        ]

    def match_name(self, text: str) -> NotebookSpec | None:
        """Return the spec whose name occurs in `text`, or None if there is none or a tie."""
        graded = [spec for spec in self.specs.values() if spec.graded_cells]
        named = [spec for spec in graded if any(_match_path(spec, text))]

        def compute_rank(spec: NotebookSpec) -> tuple[bool, bool, int]:
            _, assignment, notebook = _match_path(spec, text)
            return assignment, notebook, len(spec.assignment_id) * assignment

        best = max(named, key=compute_rank, default=None)
        best_rank = compute_rank(best) if best else None
        tied_ids = {spec.assignment_id for spec in named if compute_rank(spec) == best_rank}
        return best if len(tied_ids) == 1 else None

    def match_grade_ids(self, content: bytes) -> NotebookSpec | None:
        """Return the spec whose unique grade ids occur in `content`, a corrupt notebook."""
        ids = re.findall(rb'"grade_id": *"([\w-]+)"', content)
        id_features = (f"id {grade_id.decode()}" for grade_id in ids)
        features = {feature for feature in id_features if self.feature_counts[feature] == 1}
        matches = [spec for spec in self.specs.values() if features & spec.content_features]
        return matches[0] if matches and not self.find_duplicates(matches[0]) else None


def _is_plausible_match(spec: NotebookSpec, features: set[str]) -> bool:
    """Return whether `features` covers enough of `spec` or its answers, or is mostly `spec`."""
    shared = features & spec.content_features
    answers = {f"name {name}" for name in spec.solution_names}
    return (
        len(shared) >= 0.3 * len(spec.content_features) > 0
        or len(features & answers) > 0.5 * len(answers)
        or bool(features & answers and len(shared) >= 0.5 * len(features))
        # Until it is given a variant, a notebook has only its title and a notice.
        or bool(spec.variant_table and features and features == shared)
    )


def _compute_coverage(spec: NotebookSpec, features: set[str]) -> float:
    return len(features & spec.content_features) / max(1, len(spec.content_features))


def _match_path(spec: NotebookSpec, path: str) -> tuple[bool, bool, bool]:
    """Return whether `path` has the file name, the assignment id and the notebook id of `spec`."""
    words = _normalize_words(path)
    same_file = f"/{path}".endswith(f"/{spec.notebook_id}.ipynb")
    has_assignment_id = _normalize_words(spec.assignment_id) in words
    return same_file, has_assignment_id, _normalize_words(spec.notebook_id) in words


def _normalize_words(text: str) -> str:
    return " " + " ".join(re.findall(r"[^\W_]+", text.casefold())) + " "
