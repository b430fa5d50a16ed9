# Tephra as the scheduler. Stop Volcano's scheduler first: kubectl apply -k examples/kubernetes/act
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../trial, rbac.yaml]
patches:
  - target: {kind: Deployment, name: tephra-bridge}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --act}
