#!/bin/sh
# Install zsh and fish into .tools/shells, from conda-forge, for the tests of completion.
set -eu
. "$(dirname "$0")/common.sh"

conda_install shells fish zsh fish ||
    fail "Could not install zsh and fish from conda-forge. Install micromamba, put it on PATH, and try again."
