#!/usr/bin/env bash
# Runs in a node container: `init` makes it the control plane, and `join` a worker.
set -euo pipefail

{
  cat /kind/test-kubeadm.yaml
  echo ---
  cat /test-cluster/kubelet.yaml
  printf '%s\n' 'cgroupDriver: systemd' 'cgroupRoot: /kubelet' # as the node image has prepared them
} >/kind/kubeadm.conf

# The node image's containerd reads certs.d only when told to. Its configuration is of version 2.
cat >>/etc/containerd/config.toml <<'TOML'

[plugins."io.containerd.grpc.v1.cri".registry]
  config_path = "/etc/containerd/certs.d"
TOML
systemctl restart containerd
timeout 60 sh -c 'until crictl info >/dev/null 2>&1; do sleep 1; done'

# As on the lab, a pull from a host that nothing was published to fails on the network.
mkdir -p /etc/containerd/certs.d/_default
echo 'server = "http://127.0.0.1:1"' >/etc/containerd/certs.d/_default/hosts.toml

kubeadm "$1" --config /kind/kubeadm.conf
# Kept for the usual two minutes, the tests' closed connections would fill the table, which then drops packets.
sysctl -qew net.netfilter.nf_conntrack_tcp_timeout_time_wait=5

if [[ $1 == init ]]; then
  sed 's|{{ *\.PodSubnet *}}|10.244.0.0/16|' /kind/manifests/default-cni.yaml |
    kubectl --kubeconfig /etc/kubernetes/admin.conf create -f -
  ip route add local 10.201.0.0/16 dev lo # client addresses for traffic.mjs
fi
