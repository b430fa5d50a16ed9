#!/bin/sh
# Make sure that there is a Chromium or Chrome for the browser tests: in $CHROMIUM, on PATH, or in the folder $1.
set -eu
bin=$1

have() { command -v "$1" >/dev/null 2>&1; }

found() { [ -n "${CHROMIUM:-}" ] || have chromium || have chromium-browser || have google-chrome || [ -x "$bin/chromium" ]; }

# It needs some hundred system libraries, so it is installed as a package and not into .tools.
from_apt() {
    have apt-get || return 1
    echo "Installing chromium with apt" >&2
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    $sudo apt-get update --quiet >&2 || true
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends \
        chromium fonts-dejavu-core >&2 && have chromium
}

from_applications() {
    program="/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
    [ -x "$program" ] && printf '#!/bin/sh\nexec "%s" "$@"\n' "$program" >"$bin/chromium" && chmod +x "$bin/chromium"
}

if found || from_applications || from_apt; then
    exit 0
fi
echo "Could not install Chromium. Install it or Chrome, put it on PATH or in CHROMIUM, and try again." >&2
exit 1
