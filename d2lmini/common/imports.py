"""Find import statements with one pattern, which also works on code that does not parse."""

import re
from collections.abc import Iterator
from typing import NamedTuple

IMPORT_STATEMENT = re.compile(
    r"(^|;)([ \t]*+)(?:from +(\w[\w.]*+) +)?import\b[ \t]*+"
    r"(\((?:[\w\s,]|#.*)*+|(?:\\\n|[\w \t.,*])*+)",
    re.MULTILINE,
)
ALIAS = re.compile(r"#.*|([\w.]+|\*)(?:\s+as\s+(\w+))?")


class Import(NamedTuple):
    package: str  # "scipy", for `from scipy import stats as st`
    qualified_name: str  # "scipy.stats"
    bound_name: str  # "st"
    is_top_level: bool  # the statement starts an unindented line


def find_imports(source: str) -> Iterator[Import]:
    """Yield each name that `source` imports. Relative imports are skipped."""
    if "import" not in source:  # which is much quicker than the pattern
        return
    for semicolon, indent, module, aliases in IMPORT_STATEMENT.findall(source):
        for name, alias in ALIAS.findall(aliases):
            if name:
                qualified_name = f"{module}.{name}" if module else name
                package, bound_name = qualified_name.partition(".")[0], name.partition(".")[0]
                yield Import(package, qualified_name, alias or bound_name, not semicolon + indent)
