"""The processes in which a notebook's cells run, and their confinement.

The grader calls `client`, which asks a `fork_server` for a `process_monitor`. That forks the
`kernel`, applies `confinement`, `seccomp_filter` and `resource_limits`, and cleans up after it.

Namespaces, where allowed, give the kernel its own processes, /tmp and IPC, and a root directory
with only libraries. Landlock, where present, restricts file access. Without namespaces,
`seccomp_supervisor` handles the calls that Landlock does not govern, /tmp and System V IPC are
unavailable, and the process limit is enforced only by polling.
`tests/support/confined.py` lists the allowed and the forbidden actions.
"""
