#!/bin/sh
# Make sure that .tools/kube/bin has a control plane for the tests: etcd, kube-apiserver, kube-controller-manager, kubectl.
set -eu
. "$(dirname "$0")/common.sh"
version=1.34

conda_install kube kube-apiserver etcd "kubernetes-server=$version" "kubernetes-client=$version" ||
    fail "Could not install etcd and Kubernetes from conda-forge. Install micromamba, put it on PATH, and try again."
