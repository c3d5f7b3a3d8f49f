#!/usr/bin/env bash
# Makes test images and pushes them to the cluster's registry, without an image builder.
#   images.sh stock                               builds the layer, and publishes stock-images.txt
#   images.sh publish NAME[:TAG] [VAR=VALUE...]   makes that image pullable, and prints its digest
# It needs Debian's nginx-light, busybox-static, prometheus, victoria-metrics, curl and jq, Node, and these variables:
: "${REGISTRY:?the HOST:PORT of the registry}"
: "${REGISTRY_HOSTS:?the folder that containerd has as its config_path}"
: "${IMAGE_DIR:?a folder for the layer}"
set -euo pipefail
shopt -s inherit_errexit

HERE=$(dirname "$(readlink -f "$0")")
MANIFEST_TYPE=application/vnd.oci.image.manifest.v1+json
LAYER_TYPE=application/vnd.oci.image.layer.v1.tar

die() { echo "images: $*" >&2; exit 1; }
request() { curl -fsS --noproxy '*' --max-time 60 "$@"; }

# One layer serves every image: the machine's own nginx and busybox, and web.sh.
build_layer() {
  local root=$IMAGE_DIR/rootfs file
  mkdir -p "$root"/{bin,etc,tmp}
  chmod 1777 "$root/tmp"
  cp /bin/busybox /usr/sbin/nginx "$root/bin/"
  for file in $("$root/bin/busybox" --list | grep -vx busybox); do ln -s busybox "$root/bin/$file"; done
  for file in $(ldd /usr/sbin/nginx | grep -o '/[^ ]*'); do cp --parents -L "$file" "$root"; done
  install -m 755 "$HERE/web.sh" "$root/bin/web"
  # podinfo's chart names its own programs, for the server and for its probes.
  ln -s bin/web "$root/podinfo"
  printf '#!/bin/sh\nexec wget -qO /dev/null "http://$3"\n' | install -m 755 /dev/stdin "$root/bin/podcli"
  printf 'root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n' >"$root/etc/passwd"
  printf 'root:x:0:\nnogroup:x:65534:\n' >"$root/etc/group"
  tar -C "$root" -cf "$IMAGE_DIR/layer.tar" .
}

# These are large, so only an image with WITH=NAME gets the layer of build_NAME_layer.
build_prometheus_layer() { build_scraper_layer prometheus; }
build_victoria-metrics_layer() { build_scraper_layer victoria-metrics; }

build_scraper_layer() {
  ldd /usr/bin/{"$1",curl,jq} | grep -o '/[^ :]*' | cut -c2- | sort -u |
    tar --dereference -C / -cf "$IMAGE_DIR/$1.tar" -T -
}

build_node_layer() {
  local node
  node=$(readlink -f "$(command -v node)")
  { echo "$node"; ldd "$node" | grep -o '/[^ :]*'; } | cut -c2- | sort -u |
    tar --dereference -C / --transform "s|^${node#/}\$|bin/node|" -cf "$IMAGE_DIR/node.tar" -T -
}

# It goes on top of Node's, and takes the place of web.sh.
build_grpc_layer() {
  local root=$IMAGE_DIR/grpc
  install -D -m 755 "$HERE/grpc.mjs" "$root/bin/grpc.mjs"
  ln -sf grpc.mjs "$root/bin/web"
  tar -C "$root" -cf "$IMAGE_DIR/grpc.tar" bin
}

# Prints the blob's descriptor. A blob that is there is left alone, since a node may be pulling it.
push_blob() {
  local repository=$1 file=$2 type=$3 digest location
  [[ $file == *.tar && -s $file.sum ]] || sha256sum "$file" >"$file.sum"
  read -r digest _ <"$file.sum"
  digest=sha256:$digest
  if ! request --head "http://$REGISTRY/v2/$repository/blobs/$digest" &>/dev/null; then
    # The registry lends it from lab/web if it can, which saves sending the layer for each new name.
    location=$(request -X POST -o /dev/null -w '%header{location}' \
      "http://$REGISTRY/v2/$repository/blobs/uploads/?mount=$digest&from=lab/web")
    [[ $location != */uploads/* ]] || request -T "$file" -H 'Content-Type: application/octet-stream' "$location&digest=$digest"
  fi
  printf '{"mediaType": "%s", "digest": "%s", "size": %d}' "$type" "$digest" "$(stat -c %s "$file")"
}

# Sends the nodes' pulls for a host to the registry. By a rename, so that no pull reads half a file.
route_host() {
  mkdir -p "$REGISTRY_HOSTS/$1"
  printf 'server = "http://%s"\n[host."http://%s"]\n' "$REGISTRY" "$REGISTRY" >"$REGISTRY_HOSTS/$1/next"
  mv "$REGISTRY_HOSTS/$1/next" "$REGISTRY_HOSTS/$1/hosts.toml"
}

publish() {
  local name=${1:?name the image} tag=latest host=docker.io layers extra config published
  shift
  [[ $name != *@* ]] || die "a digest cannot be chosen: give a tag, and use the digest that is printed"
  if [[ ${name##*/} == *:* ]]; then tag=${name##*:}; name=${name%:*}; fi
  if [[ $name == */* && ${name%%/*} == *[.:]* ]]; then host=${name%%/*}; name=${name#*/}; fi
  if [[ $host == docker.io && $name != */* ]]; then name=library/$name; fi

  layers=$(push_blob "$name" "$IMAGE_DIR/layer.tar" "$LAYER_TYPE")
  for extra in $(printf '%s\n' "$@" | sed -n 's/^WITH=grpc$/node grpc/p; s/^WITH=//p'); do
    # Another test may be publishing an image with the same layer.
    (flock 9; [[ -e $IMAGE_DIR/$extra.tar ]] || "build_${extra}_layer") 9>"$IMAGE_DIR/$extra.lock"
    layers+=,$(push_blob "$name" "$IMAGE_DIR/$extra.tar" "$LAYER_TYPE")
  done
  # Of two values for a variable the last wins, so VERSION is the tag unless it is given.
  jq -n --argjson layers "[$layers]" --arg arch "$(dpkg --print-architecture)" '{architecture: $arch, os: "linux",
    config: {Env: ($ARGS.positional | reverse | unique_by(split("=")[0])), Cmd: ["/bin/web"]},
    rootfs: {type: "layers", diff_ids: [$layers[].digest]}}' --args PATH=/bin "VERSION=$tag" "$@" >"$IMAGE_DIR/config.json"
  config=$(push_blob "$name" "$IMAGE_DIR/config.json" application/vnd.oci.image.config.v1+json)
  # A node keeps what it pulled first, so a tag that moved would run either image, by the order of the tests.
  if published=$(request -H "Accept: $MANIFEST_TYPE" "http://$REGISTRY/v2/$name/manifests/$tag" 2>/dev/null); then
    jq -e --argjson config "$config" '.config == $config' <<<"$published" >/dev/null ||
      die "$name:$tag is already published with other variables: choose another name"
  fi
  request -X PUT -H "Content-Type: $MANIFEST_TYPE" -w '%header{docker-content-digest}\n' \
    --data-binary "{\"schemaVersion\": 2, \"mediaType\": \"$MANIFEST_TYPE\", \"config\": $config, \"layers\": [$layers]}" \
    "http://$REGISTRY/v2/$name/manifests/$tag"
  # Last, so that a pull goes from a network error straight to success, never through not-found.
  route_host "$host"
}

stock() {
  local image
  build_layer
  while read -ra image; do publish "${image[@]}" >/dev/null; done <"$HERE/stock-images.txt"
}

# Tests publish side by side; they take turns here.
mkdir -p "$IMAGE_DIR"
exec 9>"$IMAGE_DIR/lock"
flock 9

case ${1:-} in
  stock | publish) "$@" ;;
  *) die "usage: images.sh stock | publish NAME[:TAG] [VAR=VALUE...]" ;;
esac
