"""Find the files that a notebook refers to, by regex, since its cells may not be valid Python."""

import posixpath
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

STRING_LITERAL = re.compile(r"""(?=(["'])([^"'\n]{1,300})\1)""")
SHELL_COMMAND = re.compile(r"^\s*(?:\w+ *= *)?[!%].*|\A%%(?:bash|sh)\b[\s\S]*", re.MULTILINE)
IMPORT_LINE = re.compile(
    r"(?:^|[;:])[ \t]*(?:from|import|%load_ext|%aimport) +([^#\n;]*)", re.MULTILINE
)
# Code in backticks, a link's target, an HTML attribute, or any word with a slash in it.
PROSE_PATH = re.compile(r"""`([^`\n]+)`|\]\(([^)\n]+)\)|="([^"\n]+)"|(?<!\S)([\w.-]+/[\w./*-]*)""")
PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[\d.]*[sdif]|\$\w+")
# Joins `os.path.join("..", "data")` or `Path("..") / "data"` into one string.
PATH_JOIN = re.compile(r'("\.\.[^"\n]{0,300})"\)? *[,/+] *"')
PARENT_EXPRESSION = re.compile(
    r"Path(\.cwd\(\)|\(\)\.\w+\(\))\.parent\b|os\.pardir|os\.path\.dirname\(os\.getcwd\(\)\)"
)
DIRECTORY_LISTING = re.compile(
    r"""(listdir|scandir|walk)\( *(["']\./?["']|os\.getcwd\(\))? *\)"""
    r"""|(Path\( *(["']\./?["'])? *\)|cwd\(\))\.iterdir|glob\( *["'](\./)?\*(\.\*)?["']"""
)
RECURSIVE_SEARCH = re.compile(r"""rglob|os\.walk|["'](\./)?\*\*?/""")
SPECIFIC_PATTERN = re.compile(r"^[\w -]{3}|\.[A-Za-z]\w*$")  # has a literal prefix or suffix
ABSOLUTE_PATH = re.compile(r"~?/(?!(tmp|dev|proc|sys|usr|bin)/)[\w.-]+/[\w.-]")
MAX_PARENT_DEPTH = 3  # the most `../` in a provided file's path


@dataclass
class FileReferences:
    code: str = ""
    prose: str = ""
    marker_text: str = ""  # manually graded answers and mark schemes
    first_components: set[str] = field(default_factory=set)  # of each path
    is_recursive: bool = False  # the code searches subdirectories
    modules: set[str] = field(default_factory=set)
    code_paths: set[str] = field(default_factory=set)  # with `*` for each placeholder

    def add_code(self, code: str) -> None:
        code = re.sub(r"^[ \t]*#.*", "", code, flags=re.MULTILINE)
        self.code += f"\n{code}"
        self.modules.update(re.findall(r"\w+", " ".join(IMPORT_LINE.findall(code))))
        joined = PARENT_EXPRESSION.sub('".."', code).replace("'", '"')
        for _ in range(2 * MAX_PARENT_DEPTH):
            joined = PATH_JOIN.sub(r"\1/", joined)
        found = [text for _, text in STRING_LITERAL.findall(f"{code}\n{joined}")]
        found += re.findall(r"""[^\s"'=;|<>!]+""", " ".join(SHELL_COMMAND.findall(code)))
        if DIRECTORY_LISTING.search(code):
            self.first_components.add("*.*")
        self.is_recursive |= bool(RECURSIVE_SEARCH.search(code))
        paths = set(map(_convert_to_glob, found))
        self.code_paths |= paths
        self.first_components.update(map(_get_first_component, paths))

    def add_prose(self, text: str) -> None:
        self.prose += f"\n{text}"
        paths = (_convert_to_glob("".join(groups)) for groups in PROSE_PATH.findall(text))
        self.first_components.update(map(_get_first_component, paths))

    def is_named_in_code(self, name: str) -> bool:
        """Return whether the code contains the file name `name`, or imports that module."""
        stem, suffix = PurePosixPath(name).stem, PurePosixPath(name).suffix
        if suffix in (".py", ".ipynb") and stem in self.modules:
            return True
        # As in `for town in ["oslo", "rome"]: open(f"{town}.csv")`.
        if {stem, f"*{suffix}"} <= self.code_paths:
            return True
        if suffix:
            return _contains_file_name(name, self.code)
        return any(name in path.split("/") for path in self.code_paths)

    def is_named(self, name: str) -> bool:
        """Return whether the code or the Markdown contains the file name `name`."""
        in_prose = "." in name and _contains_file_name(name, self.prose)
        return in_prose or self.is_named_in_code(name)

    def matches_first_component(self, name: str) -> bool:
        """Return whether `name` is an imported module, or the first component of a path."""
        if name in self.modules or name in self.first_components:
            return True
        return any(fnmatchcase(name, start) for start in self.first_components if "*" in start)

    def is_named_only_for_markers(self, name: str) -> bool:
        in_marker_text = "." in name and _contains_file_name(name, self.marker_text)
        return in_marker_text and not self.is_named(name)

    def list_parent_paths(self) -> list[str]:
        """Return the paths in the code that start with `..`, up to `MAX_PARENT_DEPTH` levels."""
        found = (path for path in self.code_paths if path.split("/")[0] == "..")
        return sorted(path for path in found if path.split("/").count("..") <= MAX_PARENT_DEPTH)

    def list_absolute_paths(self) -> list[str]:
        """Return the absolute paths in the code, except those below system directories."""
        return sorted(path for path in self.code_paths if ABSOLUTE_PATH.match(path))


def _convert_to_glob(text: str) -> str:
    pattern = PLACEHOLDER.sub("*", text.strip()).replace("\\", "/")
    if re.fullmatch(r"\.\w+", pattern):  # a bare suffix, such as ".csv"
        pattern = f"*{pattern}"
    return posixpath.normpath(pattern)


def _get_first_component(path: str) -> str:
    """Return the first component of `path` that is not only wildcards, or "" if too general."""
    parts = (part for part in path.split("/") if part.strip("*?"))
    start = next(parts, "")
    # `f"{n}s"` is not a path, although `*s` would match `grades`.
    return start if "*" not in start or SPECIFIC_PATTERN.search(start) else ""


def _contains_file_name(name: str, text: str) -> bool:
    return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?!\w|\.\w)", text))
