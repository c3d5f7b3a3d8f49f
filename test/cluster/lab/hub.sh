# shellcheck shell=bash
# The hub: the network that joins the nodes, with the registry and the control plane on it.

# etcd tells the cache of each resource every second that nothing has changed. Nothing that is tested watches these.
UNCACHED=(
  endpoints limitranges podtemplates replicationcontrollers persistentvolumes
  apiservices.apiregistration.k8s.io certificatesigningrequests.certificates.k8s.io
  priorityclasses.scheduling.k8s.io runtimeclasses.node.k8s.io
  {flowschemas,prioritylevelconfigurations}.flowcontrol.apiserver.k8s.io
  {ingressclasses,ipaddresses,networkpolicies,servicecidrs}.networking.k8s.io
  {deviceclasses,resourceclaims,resourceclaimtemplates,resourceslices}.resource.k8s.io
  {csidrivers,csinodes,csistoragecapacities,storageclasses,volumeattachments,volumeattributesclasses}.storage.k8s.io
  {mutating,validating}webhookconfigurations.admissionregistration.k8s.io
  {clusterroles,clusterrolebindings}.rbac.authorization.k8s.io
)

# PID 1 of the lab. Its network has no route out, and every process of the lab ends with it.
_hub() {
  local i
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
  # Memory is to spare here, and processor time is not. A second thread would spend its time looking for work.
  export GOGC=800 GOMAXPROCS=1
  create_hub_network
  start relay urgently socat "UNIX-LISTEN:$LAB_DIR/api.sock,fork,backlog=128" "TCP:127.0.0.1:$LAB_PORT,nodelay"
  start_registry
  start_control_plane
  for ((i = 1; i <= LAB_NODES; i++)); do attach_node "$i"; done
  ip route add 10.96.0.0/16 via "$(node_address 1)" # Services, through the first node's kube-proxy
  while :; do wait || true; sleep 1; done
}

create_hub_network() {
  ip link set lo up
  ip link add hub type bridge
  ip address add "$HUB/24" dev hub
  ip link set hub up
  ip route add local 10.201.0.0/16 dev lo # client addresses for traffic.mjs
  sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,hub}.send_redirects=0
}

start_registry() {
  cat >"$LAB_DIR/registry.yaml" <<YAML
version: 0.1
log: {level: warn}
storage: {filesystem: {rootdirectory: $LAB_DIR/registry}}
http: {addr: "$REGISTRY"}
YAML
  start registry docker-registry serve "$LAB_DIR/registry.yaml"
}

start_control_plane() {
  local pki=$LAB_DIR/pki
  # The rates are raised so that tests running side by side do not queue behind each other.
  local client=(--kubeconfig "$pki/system.kubeconfig" --leader-elect=false --secure-port 0
    --kube-api-qps 500 --kube-api-burst 1000)
  mount -t tmpfs etcd "$LAB_DIR/etcd"
  start etcd urgently etcd --data-dir "$LAB_DIR/etcd/data" --logger zap --log-level warn \
    --experimental-watch-progress-notify-interval 1s # or a watch of a quiet kind times out
  cp "$COMMON/audit-policy.yaml" "$LAB_DIR/" # the lab may outlive the checkout
  start kube-apiserver keep_api_server_running
  await 90 "the API server" api /readyz
  start kube-controller-manager urgently kube-controller-manager "${client[@]}" --root-ca-file "$pki/api.crt" \
    --service-account-private-key-file "$pki/sa.key" --flex-volume-plugin-dir "$LAB_DIR/flexvolume" \
    --controllers '*,-endpoints-controller,-endpointslice-mirroring-controller' # EndpointSlices have replaced Endpoints
  start kube-scheduler urgently kube-scheduler "${client[@]}"
}

# It comes back when killed, so that an outage can be tried. Its audit log would rotate at 100 GB: never.
keep_api_server_running() {
  local pki=$LAB_DIR/pki
  while :; do
    (urgently kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$HUB" --secure-port "$LAB_PORT" \
      --tls-cert-file "$pki/api.crt" --tls-private-key-file "$pki/api.key" --token-auth-file "$pki/tokens.csv" \
      --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/16 --allow-privileged \
      --service-account-issuer https://lab --service-account-key-file "$pki/sa.key" \
      --service-account-signing-key-file "$pki/sa.key" --kubelet-preferred-address-types InternalIP \
      --audit-policy-file "$LAB_DIR/audit-policy.yaml" --audit-log-path "$LAB_DIR/log/audit.jsonl" \
      --audit-log-maxsize 100000 --enable-priority-and-fairness=false \
      --watch-cache-sizes "$(IFS=,; echo "${UNCACHED[*]/%/#0}")") || sleep 1
  done
}

attach_node() {
  local i=$1
  start "node$i" unshare --net --mount --uts --ipc "$SELF" _enter_cgroups "$i"
  await 10 "node$i" test -s "$LAB_DIR/node$i/pid"
  ip link add "node$i" type veth peer name eth0 netns "$(<"$LAB_DIR/node$i/pid")"
  ip link set "node$i" master hub up
  ip route add "10.244.$i.0/24" via "$(node_address "$i")"
}
