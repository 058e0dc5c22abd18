#!/usr/bin/env bash
# Gradescope runs this once, as root, when it builds the autograder's image.
set -euo pipefail
root=${AUTOGRADER_ROOT:-/autograder}
prefix=${D2LMINI_PREFIX:-/opt/d2lmini}

# Submissions run as another user, who must be able to read Python and its libraries, and not the
# answers. So everything is installed outside /root, with no Python of root's own.
umask 022
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
chmod go= "$root"
# Gradescope's build leaves the bundle itself here.
if [ -e /tmp/autograder.zip ]; then chmod go= /tmp/autograder.zip; fi

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
  python3-venv libseccomp2 libgomp1 libquadmath0

# uv fetches each version of Python that the image lacks.
/usr/bin/python3 -m venv --clear "$prefix/tools"
"$prefix/tools/bin/pip" install --quiet --no-cache-dir uv
export UV_PYTHON_INSTALL_DIR=$prefix/python UV_CACHE_DIR=$prefix/cache UV_COMPILE_BYTECODE=1
uv=$prefix/tools/bin/uv
cd "$root/source/package"
"$uv" venv --quiet --clear --python "$(cat .python-version)" "$prefix/venv"
"$uv" pip install --quiet --python "$prefix/venv" .

# This builds the lesson's environment. A missing package fails the build, and not the first student.
bash "$root/source/run_autograder" --rehearse
rm -rf "$UV_CACHE_DIR"
