"""Open a class directory. This is the only caller of the migrations."""

from pathlib import Path

from d2lmini.common.errors import InvalidInputError
from d2lmini.grading.storage.class_directory import CLASS_FORMAT, ClassDirectory
from d2lmini.grading.storage.migrations import migrate_class


def open_class(root: Path, *, must_exist: bool = True) -> ClassDirectory:
    """Return the class in `root`, migrated to the current format and with its settings loaded.

    With `must_exist` false, `root` may be a directory that is to become a class.
    """
    if must_exist and not (root / "gradebook.db").is_file():
        raise InvalidInputError(f"{root} is not a class directory: `d2lmini grade` creates one.")
    class_directory = ClassDirectory(root)
    if class_directory.read_format() < CLASS_FORMAT:
        with class_directory.acquire_lock():
            migrate_class(class_directory)
    _ = class_directory.settings  # raises now if settings.json is invalid
    return class_directory
