"""Read a course's `nbgrader_config.py`, and reject the options that d2lmini cannot apply."""

import ast
import os
import re
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from jupyter_core.paths import jupyter_config_path
from nbgrader import converters, preprocessors
from nbgrader.coursedir import CourseDirectory
from nbgrader.plugins import LateSubmissionPlugin
from traitlets import TraitError
from traitlets.config import Config

from d2lmini.common.errors import InvalidInputError
from d2lmini.course.settings import AssignmentSettings
from d2lmini.course.student_version import PREPROCESSORS, SILENT_LOGGER

CONFIG_FILENAME = "nbgrader_config.py"
MAX_CELL_TIMEOUT = 3600.0  # seconds; replaces "no timeout", so that an infinite loop ends
# A failing statement is an error only if it sets one of these options.
GRADING_OPTION = re.compile(
    r"\bc\.(Clear\w+|IncludeHeaderFooter|InstantiateTests|Execute\w*|Autograde|GenerateAssignment"
    r"|BaseConverter|AssignLatePenalties|LateSubmissionPlugin"
    r"|CourseDirectory\.(source_directory|directory_structure|ignore|include))\b[\w.]*"
)
HARMLESS_ARGUMENTS = re.compile(r"--(HistoryManager|InlineBackend|\w*\.?matplotlib|colors)\b")


@dataclass(frozen=True)
class CourseConfiguration:
    root: Path
    assignment_pattern: str = "source/*"  # a glob relative to `root`
    notebook_pattern: str = "*"
    settings: AssignmentSettings = field(default_factory=AssignmentSettings)
    student_files: dict[str, list[str]] = field(default_factory=dict)  # by assignment

    def get_settings(self, assignment: str) -> AssignmentSettings:
        student_files = [Path(name).as_posix() for name in self.student_files.get(assignment, [])]
        return msgspec.structs.replace(self.settings, student_files=student_files)


def read_configuration(directory: Path) -> CourseConfiguration:
    """Return the configuration of `directory`: a course's root, its source/, or any notebooks."""
    directory = directory.absolute()
    candidates = [directory, *directory.parents[:2]]
    root = next((each for each in candidates if _has_applicable_config(each, directory)), None)
    local = _execute_config(root / CONFIG_FILENAME) if root else Config()
    config = Config()
    for shared in reversed(jupyter_config_path()):
        if (path := Path(shared, CONFIG_FILENAME)).is_file():
            found = _execute_config(path)
            named = found.CourseDirectory.get("root")
            # A user-level file applies only to the root that it names, or to an nbgrader layout.
            if named and Path(named).resolve() in [each.resolve() for each in candidates]:
                root = root or Path(named)
            elif named or not (root or directory.name == "source"):
                continue
            config.merge(found)
    config.merge(local)
    root = root or (directory.parent if directory.name == "source" else directory)
    if not any(config.values()):
        return CourseConfiguration(root)
    try:
        return _resolve_configuration(config, root)
    except (TraitError, ImportError, KeyError) as error:
        raise InvalidInputError(
            f"{root / CONFIG_FILENAME} cannot be used: {str(error).rstrip('.')}."
        ) from None


def _has_applicable_config(root: Path, directory: Path) -> bool:
    """Return whether `root` has a configuration file that applies to `directory`.

    One that is two levels up may belong to another course, as in a home directory.
    """
    if not (root / CONFIG_FILENAME).is_file():
        return False
    parent_name = directory.parent.name
    is_adjacent = root in (directory, directory.parent) or parent_name == "source"
    quoted_name = re.compile(rf"""["'/]{re.escape(parent_name)}["'/]""")
    return is_adjacent or bool(quoted_name.search(_read_without_comments(root / CONFIG_FILENAME)))


def _read_without_comments(path: Path) -> str:
    return re.sub(r"#.*", "", path.read_text("utf-8", "replace"))


def _execute_config(path: Path) -> Config:
    """Return the options that `path` sets. A statement may fail, e.g. to import a plugin."""
    config = Config()
    names = {"c": config, "get_config": lambda: config, "__file__": str(path)}
    names["load_subconfig"] = lambda name: config.merge(_execute_config(path.parent / name))
    try:
        statements = ast.parse(path.read_bytes(), str(path)).body
    except SyntaxError as error:
        raise InvalidInputError(
            f"Line {error.lineno} of {path} is not Python: {error.msg}."
        ) from None
    with chdir(path.parent):
        for statement in statements:
            try:
                exec(compile(ast.Module([statement], []), path, "exec"), names)
            except (Exception, SystemExit) as error:
                if option := GRADING_OPTION.search(ast.unparse(statement)):
                    raise InvalidInputError(
                        f"{option[0][2:]} in {path} cannot be evaluated here ({error})."
                    ) from None
    return config


def _resolve_configuration(config: Config, root: Path) -> CourseConfiguration:
    """Return the effective options of `config`, as nbgrader's own classes resolve them."""
    for option in ("source_directory", "directory_structure", "ignore"):
        if option in config.NbGrader:
            raise InvalidInputError(
                f"NbGrader.{option} in {root / CONFIG_FILENAME} is from before nbgrader 0.5: "
                f"rename it to CourseDirectory.{option}."
            )
    course = CourseDirectory(config=config, log=SILENT_LOGGER)
    generate = converters.GenerateAssignment(course, config=config, log=SILENT_LOGGER)
    autograde = converters.Autograde(course, config=config, log=SILENT_LOGGER)
    execute = preprocessors.Execute(parent=autograde, log=SILENT_LOGGER)
    if unsupported := _find_unsupported_options(generate, autograde, execute):
        raise InvalidInputError(
            f"{unsupported[0]} in {root / CONFIG_FILENAME} runs code that d2lmini cannot apply, "
            "and that could change a score or hide a test: remove it, or grade with nbgrader."
        )

    def to_local_path(path: str) -> Path:
        """Return `path`, which may be below the configured root, relative to the actual `root`."""
        if "root" in config.CourseDirectory and Path(path).is_relative_to(course.root):
            return root / Path(path).relative_to(course.root)
        return root / path

    changed = {
        cls.__name__: _get_changed_options(cls(parent=generate, log=SILENT_LOGGER), cls())
        for cls in (*PREPROCESSORS, preprocessors.InstantiateTests)
    }
    parts = preprocessors.IncludeHeaderFooter(parent=generate, log=SILENT_LOGGER)
    delimiters = _pop_delimiters(changed)
    settings = AssignmentSettings(
        preprocessor_options={name: options for name, options in changed.items() if options},
        include=[] if "*" in course.include else course.include,
        cell_timeout=_get_cell_timeout(config, execute),
        late_rule=_get_late_rule(autograde),
        delimiters=delimiters,
        header=str(to_local_path(parts.header)) if parts.header and parts.enabled else "",
        footer=str(to_local_path(parts.footer)) if parts.footer and parts.enabled else "",
        ignore=course.ignore if "ignore" in config.CourseDirectory else [],
    )
    directory_pattern = course.directory_structure.format(
        nbgrader_step=course.source_directory, student_id=".", assignment_id="*"
    )
    assignments = Path(os.path.relpath(to_local_path(directory_pattern), root)).as_posix()
    student_files = autograde.exclude_overwriting
    return CourseConfiguration(root, assignments, course.notebook_id, settings, student_files)


def _get_changed_options(preprocessor: Any, default: Any) -> dict[str, Any]:
    options = {name: getattr(preprocessor, name) for name in preprocessor.trait_names(config=True)}
    # These affect only outputs, or kernels other than Python.
    unused = ("display_data_priority", "remove_metadata_fields", "sanitizers", "comment_strs")
    return {
        name: value
        for name, value in options.items()
        if name not in unused and value != getattr(default, name)
    }


def _pop_delimiters(preprocessor_options: dict[str, dict[str, Any]]) -> list[tuple[str, str]]:
    """Remove the delimiters from `preprocessor_options`, and return (custom, default) pairs."""
    return [
        (options.pop(name), getattr(preprocessors, preprocessor).class_traits()[name].default_value)
        for preprocessor, options in preprocessor_options.items()
        for name in sorted(options)
        if name.startswith(("begin_", "end_"))
    ]


def _get_cell_timeout(config: Config, execute: Any) -> float | None:
    sections = ("Execute", "ExecutePreprocessor", "NotebookClient")
    if not any("timeout" in each[name] for each in (config, config.Autograde) for name in sections):
        return None
    return float(execute.timeout) if (execute.timeout or 0) > 0 else MAX_CELL_TIMEOUT


def _get_late_rule(autograde: Any) -> str:
    preprocessor = preprocessors.AssignLatePenalties(parent=autograde, log=SILENT_LOGGER)
    if preprocessor.plugin_class is not LateSubmissionPlugin:
        return str(preprocessor.plugin_class.__name__)
    return "zero" if LateSubmissionPlugin(parent=preprocessor).penalty_method == "zero" else ""


def _find_unsupported_options(generate: Any, autograde: Any, execute: Any) -> list[str]:
    """Return the names of the options that run custom code in releasing or grading."""
    arguments = execute.extra_arguments
    options = {
        "GenerateAssignment.preprocessors": _has_custom_class(generate.preprocessors),
        "GenerateAssignment.pre_convert_hook": generate.pre_convert_hook,
        "Autograde.sanitize_preprocessors": _has_custom_class(autograde.sanitize_preprocessors),
        "Autograde.autograde_preprocessors": _has_custom_class(autograde.autograde_preprocessors),
        "Autograde.pre_convert_hook": autograde.pre_convert_hook,
        "Execute.timeout_func": execute.timeout_func,
        "Execute.extra_arguments": not all(map(HARMLESS_ARGUMENTS.match, arguments)),
    }
    return [name for name, is_set in options.items() if is_set]


def _has_custom_class(classes: list[Any]) -> bool:
    modules = (cls if isinstance(cls, str) else cls.__module__ for cls in classes)
    return not all(name.startswith(("nbgrader.", "nbconvert.", "d2lmini.")) for name in modules)
