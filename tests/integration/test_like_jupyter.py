"""The same cells give the same text, images and errors in ipykernel and in the sandbox."""

import os

import pytest
from nbclient import NotebookClient

from d2lmini.course.outputs import parse_saved_outputs
from d2lmini.grading.autograder.kernel_runner import CELL, KernelRunner, Timeouts
from d2lmini.grading.sandbox.protocol import CellRequest, KernelSetup
from tests.support.classes import code, make_notebook, to_bytes

pytestmark = [pytest.mark.linux, pytest.mark.slow]

FILES = {
    "helper.py": b"def twice(x):\n    return 2 * x\n",
    "script.py": b"import sys\nfrom_script = sys.argv[1:], __name__\n",
    "other.ipynb": to_bytes(make_notebook(code("from_notebook = 5"), code("%time pass\nmore = 6"))),
    "pack/__init__.py": b"from .inner import deep\n",
    "pack/inner.py": b"deep = 'deep'\n",
    "data/rows.txt": b"1\n2\n",
    "rapidfuzz.py": b"mine = True\n",  # an installed package that neither kernel has loaded
}
QUIET = "from IPython.utils.io import capture_output as quiet\n"
# Each topic is a list of cells. They all run in one notebook, in this order.
TOPICS = {
    "history": ["3 * 4", "'a'", "_, __, Out[1], _2, _i, _ii, In[1], len(In), sorted(Out)"],
    "count": ["get_ipython().execution_count", "", "%history -n 1-2", "_i1, _ih[2], _oh[1]"],
    "last value": ["1;", "None", "x = 1", "for i in range(2): i", "x # a comment;", "[1] * 40"],
    "every value": [
        "from IPython.core.interactiveshell import InteractiveShell as S\n"
        "S.ast_node_interactivity = 'all'",
        "1\n2",
        "%config InteractiveShell.ast_node_interactivity = 'last_expr'",
        "1\n2",
    ],
    "syntax": ["  x = 1\n  x", ">>> y = 2\n>>> y", "def f(:", "return 1", "if 1:\nx", "x = 'é'\nx"],
    "errors": ["print(1)\n1 / 0\nprint(2)", "assert False", "raise SystemExit(3)", "nameless"],
    "future": ["from __future__ import annotations", "def f(x: nameless): pass\nf.__annotations__"],
    "shell": [
        "type(get_ipython()).__name__, __name__, __IPYTHON__, '__file__' in dir()",
        "import IPython as I\nI.get_ipython() is get_ipython(), get_ipython().user_ns is globals()",
        "get_ipython().run_cell('nested = 1').success, nested",
        "def g(): return display, get_ipython\ng() and None",
    ],
    "events": [
        "calls = []\nget_ipython().events.register('pre_run_cell', lambda i: calls.append(1))\n"
        "get_ipython().events.register('post_run_cell', lambda r: calls.append(r.success))",
        "1 / 0",
        "calls[:4]",
    ],
    "commands": [
        "word = 'hi'\n!echo {word} $word\n_exit_code",
        "lines = !cat data/rows.txt\nlines, lines.n",
        "!exit 3\n_exit_code",
        "def inside(n):\n    !echo {n}\ninside(4)",
        "!echo data/{{a,b}} && [[ 1 == 1 ]] && echo bash",
        "!python -c 'import helper; print(helper.twice(4))'",
        "%%bash\necho one\necho two",
        "%%sh --out said\necho kept",
        "said",
        "ls data",
    ],
    "magics": [
        QUIET + "with quiet():\n    %time timed = 7\ntimed",
        "%%capture\n%%time\nin_time = 8",
        "with quiet():\n    r = %timeit -o -n 1 -r 1 pass\nin_time, r.loops",
        "%env COLOUR=blue\nimport os\nos.environ['COLOUR']",
        "%%writefile written.py\nvalue = 1",
        "%load_ext autoreload\n%autoreload 2\nimport written\nwritten.value",
        "%autoreload 0\n%precision 2\n3.14159",
        "%precision %r\n%xmode Plain\nwith quiet():\n    %autosave 0",
        "gone = 1\n%reset_selective -f ^gone$\n'gone' in dir()",
        "%who_ls bytes",
        "stored = 1\n%store stored\ndel stored\n%store -r stored\n%store -d stored\nstored",
        "%bookmark here\n%bookmark -d here",
        "%%html\n<b>bold</b>",
        "%%markdown\n*text*",
        "%%javascript\n1",
        "with quiet():\n    len?",
        "%nameless",
        "from IPython.core.magic import register_line_magic\n"
        "@register_line_magic\ndef shout(line): return line.upper()",
        "%shout hello",
    ],
    "directories": ["%cd -q data\nopen('rows.txt').read()", "os.listdir()", "os.chdir('..')"],
    "run": [
        "%run script.py a b\nfrom_script",
        "with quiet():\n    %run other.ipynb\nfrom_notebook, more",
        "%run -i helper\ntwice(2)",
    ],
    "modules": [
        "import helper, pack, rapidfuzz\nhelper.twice(1), pack.deep, rapidfuzz.mine",
        "import importlib\nimportlib.reload(helper).__name__",
        "import __main__\n__main__.word",
    ],
    "capture": [
        "%%capture got\nprint('out')\ndisplay(5)\n6",
        "got.stdout, [o.data['text/plain'] for o in got.outputs]",
        "import contextlib, io, sys\nwith contextlib.redirect_stdout(io.StringIO()) as s:\n"
        "    print('aside')\ns.getvalue()",
        "real, sys.stdout = sys.stdout, io.StringIO()",
        "print('later')",
        "kept, sys.stdout = sys.stdout.getvalue(), real\nkept",
        "sys.stdout.isatty(), sys.stdout.flush(), sys.stdout.encoding.lower()",
        "sys.stdout.write(b'bytes')",
    ],
    "display": [
        "from IPython.display import *\ndisplay(1, 'two', Markdown('m'), HTML('h'), Math('x'))",
        "class Rich:\n    def _repr_html_(self): return '<i>'\n"
        "    def __repr__(self): return 'Rich'\nRich()",
        "print('before')\nclear_output()\nprint('after')",
    ],
    "pickling": [
        "import pickle, dataclasses\n@dataclasses.dataclass\nclass Point:\n    x: int\n"
        "def square(p): return p.x ** 2",
        "pickle.loads(pickle.dumps((Point(2), square)))[0]",
        "import multiprocessing as mp\nwith mp.get_context('fork').Pool(2) as pool:\n"
        "    squares = pool.map(square, [Point(2), Point(3)])\nsquares",
    ],
    "asyncio": [
        "import asyncio\nasync def soon(): return 1\nawait soon()",
        "task = asyncio.create_task(soon())",
        "await task, asyncio.get_event_loop().is_running(), await asyncio.gather(soon(), soon())",
        "async with asyncio.Lock():\n    print('locked')",
        "import decimal\ndecimal.getcontext().prec = 3",
        "decimal.Decimal(1) / 3",
    ],
    "threads": [
        "import threading\nt = threading.Thread(target=print, args=['from a thread'])\n"
        "t.start(); t.join()\nthreading.current_thread() is threading.main_thread()",
        "from concurrent.futures import ThreadPoolExecutor\n"
        "list(ThreadPoolExecutor(2).map(abs, [-1, -2]))",
        "import signal\nsignal.signal(signal.SIGALRM, signal.SIG_IGN); signal.alarm(0)",
    ],
    "logging": [
        "import logging\nlog = logging.getLogger('mine')\nlog.propagate = False\n"
        "log.addHandler(logging.StreamHandler(sys.stdout))",
        "log.warning('logged in a later cell')",
        "import warnings\nwith warnings.catch_warnings(record=True) as caught:\n"
        "    warnings.warn('old', DeprecationWarning)\nlen(caught)",
    ],
    "testing": [
        'def add(a, b):\n    """\n    >>> add(1, 2)\n    3\n    >>> add(1, 1)\n    3\n    """\n'
        "    return a + b",
        "import doctest\nwith quiet():\n    found = doctest.testmod()\nfound",
        "import unittest\nclass Sums(unittest.TestCase):\n"
        "    def test_add(self): self.assertEqual(add(1, 2), 3)\n"
        "unittest.main(argv=[''], exit=False).result.testsRun",
        "from unittest import mock\nwith mock.patch('builtins.input', return_value='typed'):\n"
        "    print(input())\nwith mock.patch('__main__.add', max):\n    print(add(1, 2))",
    ],
    "source": [
        "import inspect\ninspect.getsource(square), inspect.getsource(Rich.__repr__)",
        "import traceback\ntry: square(1)\nexcept AttributeError as e:\n"
        "    print([frame.line for frame in traceback.extract_tb(e.__traceback__)])",
    ],
    "figures": [
        "%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.figure(figsize=(1, 1))\n"
        "plt.plot([1, 2]);",
        "plt.get_fignums()",
        "%config InlineBackend.figure_format = 'retina'\n"
        "fig, ax = plt.subplots(figsize=(1, 1))\nplt.show()\nlen(ax.lines), plt.get_fignums()",
    ],
    "widgets": [
        "import ipywidgets\nslider = ipywidgets.IntSlider(3)\nmoves = []\n"
        "slider.observe(lambda change: moves.append(change.new), 'value')\nslider.value = 4\nmoves",
        "ipywidgets.interactive(lambda n=7: moves.append(n)).update()\nmoves",
    ],
}
CELLS = [(topic, source) for topic, sources in TOPICS.items() for source in sources]


def summarize_outputs(outputs, error):
    """Return the stdout text, image count and `error`. stderr differs in paths and timings."""
    text = "".join(output.data for output in outputs if output.kind == "stdout")
    image_count = sum(output.kind.startswith("image/") for output in outputs)
    return text.replace("\r\n", "\n"), image_count, error


@pytest.fixture(scope="module")
def expected_outputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("jupyter")
    # ipykernel runs `!` lines in the user's shell, and in sh where none is named.
    variables = os.environ | {
        "IPYTHONDIR": str(tmp_path_factory.mktemp("ipython")),
        "SHELL": "/bin/bash",
    }
    for name, content in FILES.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content)
    cells = make_notebook(*(code(source) for _, source in CELLS))
    NotebookClient(cells, allow_errors=True).execute(cwd=directory, env=variables)
    summaries = []
    for cell in cells.cells:
        errors = [output.ename for output in cell.outputs if output.output_type == "error"]
        errors += ["Exception" for output in cell.outputs if "UsageError" in output.get("text", "")]
        shown = [output for output in cell.outputs if output.get("name") != "stderr"]
        summaries.append(summarize_outputs(parse_saved_outputs(shown), errors))
    return summaries


@pytest.mark.parametrize("role, is_protected", [("answer", False), ("given", True)])
def test_cells_behave_as_in_ipykernel(expected_outputs, role, is_protected):
    requests = {(index, CELL): CellRequest(source, role) for index, (_, source) in enumerate(CELLS)}
    setup = KernelSetup(frozenset(), student_files=FILES, tamper_protection=is_protected)
    runner = KernelRunner(setup, Timeouts(), ("d2lmini.widgets",), sandboxed=True)
    outcomes = runner.run_requests(requests).values()
    actual_outputs = [
        summarize_outputs(each.outputs, [each.failure.name] if each.failure else [])
        for each in outcomes
    ]
    pairs = zip(CELLS, actual_outputs, expected_outputs, strict=True)
    mismatches = [
        f"{cell}: {actual}, not {expected}"
        for cell, actual, expected in pairs
        if actual != expected
    ]
    assert not mismatches, "\n".join(mismatches)
