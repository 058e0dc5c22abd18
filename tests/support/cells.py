"""Run a notebook's cells in this process, with their source known as IPython makes it."""

import contextlib
import io
import linecache


def exec_cell(source, namespace):
    name = f"<cell {hash(source)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), namespace)


def run_cell(source, namespace):
    """Run `source` in `namespace`. Return what it printed, and whether it finished."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec_cell(source, namespace)
        except Exception as error:
            return printed.getvalue() or repr(error), False
    return printed.getvalue(), True
