"""Find or build the Python environment that a lesson runs in.

`requirements` derives what a lesson needs, `project` adds this package's own version bounds,
`interpreters` finds a Python that has it, and `builder` installs one with uv.
"""
