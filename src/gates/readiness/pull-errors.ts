export type PullError = 'missing' | 'platform' | 'signature' | 'denied' | 'transient';

/** In order: a registry that hides private repositories says both "denied" and "does not exist". */
const WORDINGS: [PullError, RegExp][] = [
  ['platform', /no match for platform|no matching manifest|no image found in (?:manifest list|image index)/],
  ['signature', /signature validation failed|signaturevalidationfailed|source image rejected/],
  ['transient', /toomanyrequests|too many requests|rate limit|qps exceeded|dial tcp|tls handshake/],
  ['denied', /denied|unauthorized|forbidden|authorization failed|authentication required|no basic auth credentials/],
  ['missing', /code = notfound|: not found\b|404 not found|manifest unknown|name unknown|manifest for \S* ?not found/],
];

/** Sorts the words of containerd, CRI-O and Docker by what another attempt could change. */
export function classifyPullError(message: string, image: string): PullError {
  // An image may be called anything, `denied` included.
  const words = message
    .replaceAll(`"${image}"`, '')
    .replace(/"[^"\s]*\/[^"\s]*"|[^\s"]+\/[^\s"]*[^\s":]/g, '')
    .toLowerCase();
  return WORDINGS.find(([, wording]) => wording.test(words))?.[0] ?? 'transient';
}

/** The kubelet wraps the registry's answer in several layers that each repeat the image. */
export function pullErrorCause(message: string): string {
  const wrapper =
    /^(?:back-off pulling image "[^"]*"|errimagepull|rpc error: code = \w+ desc =|failed to (?:pull|pull and unpack|resolve) (?:image|reference)(?: "[^"]*")?):? */i;
  const inner = message.replace(wrapper, '');
  return inner === message || inner === '' ? message.replace(/^\S+\/\S+: (?=not found)/, '') : pullErrorCause(inner);
}
