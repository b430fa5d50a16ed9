#!/bin/sh
# Make sure that there is a prometheus on PATH or in the folder $1.
set -eu
. "$(dirname "$0")/common.sh"
bin=$1
prefix=$PWD/.tools/prometheus

link() {
    for program in prometheus promtool; do
        if [ -x "$1/$program" ]; then ln -sf "$1/$program" "$bin/$program"; fi
    done
    [ -x "$bin/prometheus" ]
}

from_conda() { conda_install prometheus prometheus prometheus && link "$prefix/bin"; }

# The package is unpacked and not installed, so that no system service starts.
from_apt() {
    have apt-get && mkdir -p "$prefix" || return 1
    echo "Unpacking Debian's prometheus into .tools" >&2
    (cd "$prefix" && apt-get download --quiet prometheus >&2 && dpkg-deb --extract prometheus_*.deb .) || return 1
    link "$prefix/usr/bin"
}

have prometheus || [ -x "$bin/prometheus" ] || from_conda || from_apt ||
    fail "Could not install prometheus. Put it on PATH, and try again."
