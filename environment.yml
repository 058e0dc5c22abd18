# Python and the system libraries of MXNet and of the grader come from conda-forge. All else comes
# through pip, so that versions are listed once, in pyproject.toml. On macOS and Windows, delete
# the libgcc and libseccomp lines.
name: d2lmini
channels:
  - conda-forge
dependencies:
  - python=3.12  # the last on which pip installs MXNet
  - libgcc
  - libseccomp
  - pip
  - pip:
      - .[tensorflow,mxnet]
      - nbval
