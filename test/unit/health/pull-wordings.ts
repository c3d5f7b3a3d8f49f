export const IMAGE = 'registry.example/shop/web:2';

const MANIFEST = 'https://registry.example/v2/shop/web/manifests/2';
const unpacking = `failed to pull and unpack image "${IMAGE}"`;
const resolving = `${unpacking}: failed to resolve reference "${IMAGE}"`;
const reading = `initializing source docker://${IMAGE}: reading manifest 2 in registry.example/shop/web`;
const daemon = 'Error response from daemon';
const notFound = `rpc error: code = NotFound desc = ${unpacking}`;
const missing = `rpc error: code = NotFound desc = ${resolving}: ${IMAGE}: not found`;
const anonymous = `${resolving}: failed to authorize: failed to fetch anonymous token: unexpected status: 401 Unauthorized`;
const noLayer = `${notFound}: failed to copy: httpReadSeeker: failed open: could not fetch content descriptor sha256:ab12 (application/vnd.oci.image.layer.v1.tar+gzip) from remote: not found`;

/** What each container runtime says when a pull fails. */
export const WORDINGS = {
  hopeless: [
    ['containerd', missing],
    ['the kubelet', `[${missing}, ${anonymous}]`],
    ['the kubelet', `[rpc error: code = Unknown desc = ${anonymous}, ${missing}]`],
    ['the kubelet', `[${reading}: manifest unknown, ${reading}: unauthorized: authentication required]`],
    ['containerd', `${resolving}: ${IMAGE}: not found`],
    ['containerd', `rpc error: code = NotFound desc = ${unpacking}: no match for platform in manifest: not found`],
    ['CRI-O', `${reading}: manifest unknown`],
    ['CRI-O', `${reading}: name unknown: repository name not known to registry`],
    [
      'CRI-O',
      'choosing image instance: no image found in manifest list for architecture arm64, variant "v8", OS linux',
    ],
    ['CRI-O', 'Source image rejected: A signature was required, but no signature exists'],
    ['Docker', `${daemon}: manifest for ${IMAGE} not found: manifest unknown: manifest unknown`],
    ['Docker', `${daemon}: manifest for ${IMAGE} not found`],
    ['Docker', `${daemon}: manifest for nginx:1.99 not found`],
    ['Docker', 'no matching manifest for linux/arm64/v8 in the manifest list entries'],
  ],
  denied: [
    ['the kubelet', `[${anonymous}, ${resolving}: pull access denied, repository does not exist]`],
    [
      'containerd',
      `${resolving}: pull access denied, repository does not exist or may require authorization: server message: insufficient_scope: authorization failed`,
    ],
    [
      'containerd',
      `${resolving}: failed to authorize: failed to fetch anonymous token: unexpected status: 401 Unauthorized`,
    ],
    ['containerd', `${resolving}: unexpected status from HEAD request to ${MANIFEST}: 403 Forbidden`],
    ['CRI-O', `${reading}: requested access to the resource is denied`],
    ['CRI-O', `${reading}: unauthorized: authentication required`],
    ['Docker', `${daemon}: pull access denied for shop/web, repository does not exist or may require 'docker login'`],
    ['Docker', `${daemon}: Head "${MANIFEST}": no basic auth credentials`],
  ],
  passing: [
    ['containerd', `${notFound}: failed to create lease: lease does not exist: not found`],
    [
      'containerd',
      `${notFound}: failed to prepare extraction snapshot "x": parent snapshot sha256:ab12 does not exist: not found`,
    ],
    ['containerd', `${notFound}: content digest sha256:ab12: not found`],
    ['containerd', noLayer],
    ['the kubelet', `[${anonymous}, ${noLayer}]`],
    [
      'the kubelet',
      `[${resolving}: unexpected status from HEAD request to ${MANIFEST}: 500 Internal Server Error, ${anonymous}]`,
    ],
    [
      'containerd',
      `${resolving}: failed to do request: Head "${MANIFEST}": dial tcp: lookup registry.example: no such host`,
    ],
    [
      'containerd',
      `${unpacking}: failed to copy: httpReadSeeker: failed open: unexpected status code ${MANIFEST}: 429 Too Many Requests`,
    ],
    ['containerd', `${resolving}: unexpected status from HEAD request to ${MANIFEST}: 503 Service Unavailable`],
    ['CRI-O', `${reading}: toomanyrequests: You have reached your pull rate limit.`],
    ['Docker', `${daemon}: Get "https://registry.example/v2/": net/http: TLS handshake timeout`],
    ['the kubelet', 'pull QPS exceeded'],
  ],
};
