#!/bin/sh
# Make sure that .tools/kube/bin has a control plane for the tests: etcd, kube-apiserver, kube-controller-manager, kubectl.
set -eu
prefix=$PWD/.tools/kube
version=1.34

installed() {
    for program in etcd etcdctl kube-apiserver kube-controller-manager kubectl; do
        [ -x "$prefix/bin/$program" ] || return 1
    done
}

for tool in micromamba mamba conda; do
    if ! installed && command -v "$tool" >/dev/null 2>&1; then
        echo "Installing etcd and Kubernetes $version into .tools with $tool" >&2
        "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
            etcd "kubernetes-server=$version" "kubernetes-client=$version" >&2 || true
    fi
done
installed && exit 0
echo "Could not install etcd and Kubernetes from conda-forge. Install micromamba, put it on PATH, and try again." >&2
exit 1
