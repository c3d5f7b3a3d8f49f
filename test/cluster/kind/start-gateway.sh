#!/usr/bin/env bash
# Runs in the first node: Traefik on that node's network, which the toolbox shares.
set -euo pipefail

# The kubelet can pull only from the tests' own registry.
image=docker.io/library/traefik:v3.7
ctr --namespace k8s.io images pull "$image" >/dev/null

kubectl --kubeconfig /etc/kubernetes/admin.conf apply --server-side -f - <<YAML
apiVersion: v1
kind: ServiceAccount
metadata: { name: traefik, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: traefik }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin }
subjects: [{ kind: ServiceAccount, name: traefik, namespace: kube-system }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: traefik, namespace: kube-system }
spec:
  selector: { matchLabels: { app: traefik } }
  template:
    metadata: { labels: { app: traefik } }
    spec:
      nodeName: node1
      hostNetwork: true
      serviceAccountName: traefik
      containers:
        - name: traefik
          image: $image
          args: [--configFile=/test-cluster/traefik.yaml]
          volumeMounts: [{ name: settings, mountPath: /test-cluster, readOnly: true }]
        - name: traefik-ingress
          image: $image
          args: [--configFile=/test-cluster/traefik-ingress.yaml]
          volumeMounts: [{ name: settings, mountPath: /test-cluster, readOnly: true }]
      volumes: [{ name: settings, hostPath: { path: /test-cluster } }]
YAML
