export type PullError = 'missing' | 'platform' | 'signature' | 'denied' | 'transient';

/** In order: a registry that hides private repositories says both "denied" and "does not exist". */
const WORDINGS: [PullError, RegExp][] = [
  ['platform', /no match for platform|no matching manifest|no image found in (?:manifest list|image index)/],
  ['signature', /signature validation failed|signaturevalidationfailed|source image rejected/],
  ['transient', /toomanyrequests|too many requests|rate limit|qps exceeded|dial tcp|tls handshake/],
  ['denied', /denied|unauthorized|forbidden|authorization failed|authentication required|no basic auth credentials/],
  // These end in "not found" too, and mean that the node has lost something, or that a cache lacks a layer.
  ['transient', /lease does not exist|snapshot .*does not exist|could not fetch content descriptor/],
  ['missing', /(?:failed to resolve|reading manifest|response from daemon).*(?:: |404 )not found\b/],
  ['missing', /manifest unknown|name unknown|(?:manifest for|unknown: artifact|unknown: repository) \S* ?not found/],
];

/** The kubelet tries each credential, and joins their errors: `[FIRST, SECOND]`. Each begins as a runtime's error does. */
const NEXT_ERROR =
  /, (?=rpc error: |failed to pull and unpack |error response from daemon|initializing source |reading manifest |unable to pull image|copying system image)/i;
/** One credential that works is enough, so an attempt that may yet succeed counts, and a denial only if all were denied. */
const MOST_TELLING: PullError[] = ['platform', 'signature', 'transient', 'missing', 'denied'];

/** Sorts the words of containerd, CRI-O and Docker by what another attempt could change. */
export function readPullError(message: string, image: string): { error: PullError; cause: string } {
  const attempts = message.split(NEXT_ERROR);
  const errors = attempts.map((attempt) => classifyAttempt(attempt, image));
  const error = MOST_TELLING.find((each) => errors.includes(each)) ?? 'transient';
  const telling = attempts[errors.indexOf(error)] ?? message;
  return { error, cause: unwrap(attempts.length > 1 ? telling.replace(/\]$/, '') : telling) };
}

function classifyAttempt(message: string, image: string): PullError {
  // An image may be called anything, `denied` included.
  const words = message
    .replaceAll(`"${image}"`, '')
    .replace(/"[^"\s]*\/[^"\s]*"|[^\s"]+\/[^\s"]*[^\s":]/g, '')
    .toLowerCase();
  return WORDINGS.find(([, wording]) => wording.test(words))?.[0] ?? 'transient';
}

/** The kubelet wraps the registry's answer in several layers that each repeat the image. */
function unwrap(message: string): string {
  const wrapper =
    /^(?:\[|back-off pulling image "[^"]*"|errimagepull|rpc error: code = \w+ desc =|failed to (?:pull|pull and unpack|resolve) (?:image|reference)(?: "[^"]*")?):? */i;
  const inner = message.replace(wrapper, '');
  return inner === message || inner === '' ? message.replace(/^\S+\/\S+: (?=not found)/, '') : unwrap(inner);
}
