# For `kubeadm init` on node1 and `kubeadm join` on node2; each reads the kinds that it knows.
# The kubelets' configuration is appended from ../common/kubelet.yaml.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{ token: kind00.0000000000000000 }]
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  taints: [] # The control plane takes pods too.
# Preflight checks do not hold in a container. The lab has no DNS, so no test may lean on it here.
skipPhases: [preflight, addon/coredns]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken: { apiServerEndpoint: "node1:6443", token: kind00.0000000000000000, unsafeSkipCAVerification: true }
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
skipPhases: [preflight]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.0 # That of the node image, which holds the control plane's images.
controlPlaneEndpoint: "node1:6443"
networking: { podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/16 }
apiServer:
  certSANs: [localhost, 127.0.0.1]
  extraArgs:
    - { name: audit-policy-file, value: /test-cluster/audit-policy.yaml }
    - { name: audit-log-path, value: /audit/audit.jsonl }
    - { name: audit-log-maxsize, value: "100000" } # Megabytes: it never rotates.
  extraVolumes:
    - { name: audit-policy, hostPath: /test-cluster, mountPath: /test-cluster, readOnly: true }
    - { name: audit-log, hostPath: /audit, mountPath: /audit }
# Without a lease to lose, both outlive a restart of the API server.
controllerManager:
  extraArgs:
    - { name: leader-elect, value: "false" }
    - { name: kube-api-qps, value: "500" }
    - { name: kube-api-burst, value: "1000" }
scheduler:
  extraArgs:
    - { name: leader-elect, value: "false" }
    - { name: kube-api-qps, value: "500" }
    - { name: kube-api-burst, value: "1000" }
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: { maxPerCore: 0 } # The limit is the machine's, and not a container's to set.
