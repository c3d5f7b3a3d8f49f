# shellcheck shell=bash
# Traefik on the hub, as the controller and proxy of all routes. It starts on demand, and ends with the lab.

traefik_answers() { inside curl -s --noproxy '*' -o /dev/null "http://$HUB:$1/"; }

# Tests that run side by side may all ask for it at once.
gateway() { flock --close "$LAB_DIR/gateway.lock" "$SELF" _gateway; }

_gateway() {
  start_traefik traefik 8000
  start_traefik traefik-ingress 8001
}

start_traefik() {
  local home=$LAB_TOOLS/traefik name=$1 port=$2
  if traefik_answers "$port"; then return; fi
  if [[ ! -x $home/bin/traefik ]]; then
    say "installing Traefik from conda-forge"
    micromamba create -y -q -p "$home" -c conda-forge traefik=3.7 >&2
  fi
  cp "$COMMON/$name.yaml" "$LAB_DIR/" # the lab may outlive the checkout
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
  KUBECONFIG=$LAB_DIR/pki/system.kubeconfig urgently setsid nsenter --target "$(hub_pid)" --net --pid --mount -- \
    "$home/bin/traefik" --configFile "$LAB_DIR/$name.yaml" </dev/null >>"$LAB_DIR/log/$name.log" 2>&1 &
  await 60 Traefik traefik_answers "$port"
}
