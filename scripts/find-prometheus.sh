#!/bin/sh
# Make sure that there is a prometheus on PATH or in the folder $1.
set -eu
bin=$1
prefix=$PWD/.tools/prometheus

have() { command -v "$1" >/dev/null 2>&1; }

link() {
    for program in prometheus promtool; do
        if [ -x "$1/$program" ]; then ln -sf "$1/$program" "$bin/$program"; fi
    done
    [ -x "$bin/prometheus" ]
}

from_conda() {
    for tool in micromamba mamba conda; do
        if [ ! -x "$prefix/bin/prometheus" ] && have "$tool"; then
            echo "Installing prometheus into .tools with $tool" >&2
            "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge prometheus >&2 || true
        fi
    done
    link "$prefix/bin"
}

# The package is unpacked and not installed, so that no system service starts.
from_apt() {
    have apt-get && mkdir -p "$prefix" || return 1
    echo "Unpacking Debian's prometheus into .tools" >&2
    (cd "$prefix" && apt-get download --quiet prometheus >&2 && dpkg-deb --extract prometheus_*.deb .) || return 1
    link "$prefix/usr/bin"
}

if have prometheus || [ -x "$bin/prometheus" ] || from_conda || from_apt; then
    exit 0
fi
echo "Could not install prometheus. Put it on PATH, and try again." >&2
exit 1
