"""Find a mistake by undoing it: try small edits of the student's own code until one passes.

An edit that makes every case pass shows where the mistake is, and of what kind. That needs no
list of mistakes and no right answer. The `*_mutators` modules propose edits, `edits` lists those
of one function, `search` orders them, `trials` scores each, and `isolation` keeps them from
changing the student's state.
"""
