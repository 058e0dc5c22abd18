"""Give each student her own variant of a lesson. docs/variants.md has the author's view.

A *group* is one `checks.define_variants` call, and each cell depends on at most one group.
`template` renders a source into *rows*: ordinary source notebooks, of which row k has choice k of
every group. A student's variant takes each cell from the row of her choice, so all that is
computed for a variant is computed once per row, and never once per combination of choices.
"""
