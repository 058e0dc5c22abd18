"""A student's workspace: released files, progress, restoring, and the JupyterLab course page.

Beside the notebooks, a workspace stores the version of each file, the student's identifier, and
copies of the newest and the superseded lessons, which outlive the package that installed them.
`released_files` has their paths. A file is copied to `backups/` before it is replaced.

A notebook is checked automatically only after the student has run it, because it may be someone
else's code. No notebook names a machine's kernel: the server starts `python3` with the
interpreter of the lesson's environment.
"""
