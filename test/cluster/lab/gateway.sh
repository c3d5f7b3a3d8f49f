# shellcheck shell=bash
# Traefik on the hub, as the Gateway API's controller and proxy. It starts on demand, and ends with the lab.

gateway_answers() { inside curl -s --noproxy '*' -o /dev/null "http://$HUB:8000/"; }

# Tests that run side by side may all ask for it at once.
gateway() { flock --close "$LAB_DIR/gateway.lock" "$SELF" _gateway; }

_gateway() {
  local home=$LAB_TOOLS/traefik
  if gateway_answers; then return; fi
  if [[ ! -x $home/bin/traefik ]]; then
    say "installing Traefik from conda-forge"
    micromamba create -y -q -p "$home" -c conda-forge traefik=3.7 >&2
  fi
  cp "$COMMON/traefik.yaml" "$LAB_DIR/" # the lab may outlive the checkout
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
  KUBECONFIG=$LAB_DIR/pki/system.kubeconfig urgently setsid nsenter --target "$(hub_pid)" --net --pid --mount -- \
    "$home/bin/traefik" --configFile "$LAB_DIR/traefik.yaml" </dev/null >>"$LAB_DIR/log/traefik.log" 2>&1 &
  await 60 Traefik gateway_answers
}
