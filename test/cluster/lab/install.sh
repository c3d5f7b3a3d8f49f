# shellcheck shell=bash
# What the lab needs of the machine, and the programs that it installs there.

has_kubernetes() { [[ -x $LAB_TOOLS/bin/kubelet && -x $LAB_TOOLS/bin/helm ]]; }

check_machine() {
  command -v apt-get >/dev/null || die "needs Debian"
  [[ $EUID -eq 0 ]] || die "needs root"
  [[ -d /sys/fs/cgroup/memory ]] || die "needs cgroup v1"
  has_kubernetes || command -v micromamba >/dev/null || die "needs micromamba, to install Kubernetes"
}

install_programs() {
  local debs=(containerd crun containernetworking-plugins docker-registry etcd-server busybox-static
    nginx-light prometheus victoria-metrics iptables iproute2 conntrack
    socat jq curl openssl procps git tmux zsh fish)
  if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "${debs[@]}" 2>/dev/null | grep -c '^installed') -ne ${#debs[@]} ]]; then
    say "installing Debian packages"
    apt-get update -q >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends "${debs[@]}" >&2
  fi
  if ! has_kubernetes; then
    say "installing Kubernetes and Helm from conda-forge"
    micromamba create -y -q -p "$LAB_TOOLS" -c conda-forge \
      kubernetes-{server,node,client}="${LAB_KUBERNETES:-1.34}" kubernetes-helm="${LAB_HELM:-4}" >&2
  fi
  if [[ ! -x $LAB_TOOLS-helm3/bin/helm ]]; then
    say "installing Helm 3 from conda-forge"
    micromamba create -y -q -p "$LAB_TOOLS-helm3" -c conda-forge kubernetes-helm=3.19 >&2
  fi
}
