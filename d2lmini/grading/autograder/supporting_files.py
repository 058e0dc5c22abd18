"""Select the submitted files that are copied into a kernel's working directory."""

from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import PurePosixPath

from d2lmini.common.imports import find_imports
from d2lmini.common.zip_writer import list_site_directories
from d2lmini.course.notebook_spec import NotebookSpec, get_cell_role


def filter_student_files(spec: NotebookSpec, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return `files` without those that would shadow a module or library that `spec` uses."""
    if not any(map(_get_module_path, files)):
        return dict(files)
    modules = [module for module in map(_get_module_path, spec.files) if module]
    reserved = {*modules, *(package for module in modules for package in module.parents)}
    reserved |= set(map(PurePosixPath, _find_imported_libraries(spec)))
    return {
        name: content
        for name, content in files.items()
        if name in spec.student_files or _get_module_path(name) not in reserved
    }


def _get_module_path(filename: str) -> PurePosixPath | None:
    """Return the path, without a suffix, of the module that `filename` defines, if any."""
    path = PurePosixPath(filename)
    if path.suffix not in (".py", ".pyc", ".so", ".pyd"):
        return None
    directory = path.parent.parent if path.parent.name == "__pycache__" else path.parent
    stem = path.name.partition(".")[0]
    return directory if stem == "__init__" else directory / stem


def _find_imported_libraries(spec: NotebookSpec) -> set[str]:
    """Return the installed packages that the provided cells and tests of `spec` import."""
    code = "\n".join(cell.source for cell in spec.source_cells if get_cell_role(cell) != "answer")
    packages = {each.package for each in find_imports(code)}
    directories = list_site_directories()
    return {package for package in packages if PathFinder.find_spec(package, directories)}
