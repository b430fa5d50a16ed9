#!/bin/sh
# Create a virtual environment in $1 with Python 3.11 or newer. PYTHON picks the interpreter.
set -eu
. "$(dirname "$0")/common.sh"

# pyenv builds Python without optimizations, and Tephra then takes up to a third longer. conda-forge's build has them.
prefer_optimized() {
    "$python" -c 'import sysconfig; print(sysconfig.get_config_var("CONFIG_ARGS"))' | grep -q enable-optimizations && return
    version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
    if conda_python "$version"; then python=$PWD/.tools/python-$version/bin/python; fi
}

[ -x "$1/bin/python" ] && "$1/bin/python" -m pip --version >/dev/null 2>&1 && exit 0
for python in ${PYTHON:-python3 python3.13 python3.12 python3.11 python}; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        [ -n "${PYTHON:-}" ] || prefer_optimized
        exec "$python" -m venv --clear "$1"
    fi
done
echo "Tephra needs Python 3.11 or newer. Install it, or set PYTHON to its path." >&2
exit 1
