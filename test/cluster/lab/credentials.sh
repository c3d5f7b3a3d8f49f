# shellcheck shell=bash
# The keys of the API server, and a kubeconfig each for tests and for the components of the cluster.

write_credentials() {
  local pki=$LAB_DIR/pki token
  token=$(openssl rand -hex 16)
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=lab \
    -keyout "$pki/api.key" -out "$pki/api.crt" \
    -addext "subjectAltName=IP:127.0.0.1,IP:$HUB,IP:10.96.0.1,DNS:localhost" 2>/dev/null
  openssl ecparam -name prime256v1 -genkey -noout -out "$pki/sa.key"
  printf '%s\n' "$token,admin,admin,system:masters" "system-$token,lab-system,lab-system,system:masters" >"$pki/tokens.csv"
  write_kubeconfig "127.0.0.1:$LAB_PORT" "$token" >"$KUBECONFIG"
  write_kubeconfig "$HUB:$LAB_PORT" "system-$token" >"$pki/system.kubeconfig"
  chmod 600 "$KUBECONFIG"
}

# api PATH: one read as a component, for a tenth of what kubectl costs.
api() {
  curl -fs --noproxy '*' --max-time 10 --cacert "$LAB_DIR/pki/api.crt" \
    -H "Authorization: Bearer $(sed -n '2s/,.*//p' "$LAB_DIR/pki/tokens.csv")" "https://127.0.0.1:$LAB_PORT$1"
}

write_kubeconfig() {
  cat <<YAML
apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: "https://$1", certificate-authority-data: $(base64 -w0 "$LAB_DIR/pki/api.crt")}}]
users: [{name: lab, user: {token: $2}}]
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
YAML
}
