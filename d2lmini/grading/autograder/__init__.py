"""Grade one notebook: `pipeline` aligns its cells, executes them, scores and annotates them.

Beyond docs/scoring.md, these rules hold. `models/issues.py` lists the causes of a review.

- Cells run in IPython inside an event loop, as in Jupyter, with one thread and no front end.
  The stderr of C libraries and subprocesses is not captured.
- An exception or `exit()` skips the rest of its cell. `%pip install` and `breakpoint()` are
  skipped, and `input()` returns "".
- Cells without metadata are matched by content. Duplicates of an answer cell run in order.
- A student's `skip-execution` tag applies only to an extra cell. A test always runs.
- Plain tests and provided cells keep the lesson's functions and modules, whatever a student
  rebinds. A submitted file replaces no data file and no imported library.
- A test scores 0 and needs review if its own code writes to stderr, its `unittest` run fails, or
  its last value is `False` or a number outside 0 to its points.
- The working directory ends in `autograded/STUDENT/ASSIGNMENT`, as in nbgrader. The files that
  a notebook leaves for the next come from a run without hidden tests, so they cannot leak one.
"""
