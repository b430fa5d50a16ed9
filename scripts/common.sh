# What the find-*.sh scripts share. They run from the project's root.

have() { command -v "$1" >/dev/null 2>&1; }

fail() {
    echo "$*" >&2
    exit 1
}

# conda_install NAME PROGRAM PACKAGE...: make sure that .tools/NAME/bin has PROGRAM, from conda-forge's PACKAGEs.
conda_install() {
    name=$1 program=$PWD/.tools/$1/bin/$2
    shift 2
    for tool in micromamba mamba conda; do
        if [ ! -x "$program" ] && have "$tool"; then
            echo "Installing $* into .tools/$name with $tool" >&2
            "$tool" create --yes --quiet --prefix "$PWD/.tools/$name" --override-channels --channel conda-forge "$@" >&2 || true
        fi
    done
    [ -x "$program" ]
}

conda_python() { conda_install "python-$1" python "python=$1" pip; }

apt_install() {
    have apt-get || return 1
    echo "Installing $* with apt" >&2
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    $sudo apt-get update --quiet >&2 || true
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends "$@" >&2
}
