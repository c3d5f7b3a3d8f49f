/** kube-proxy goes on sending requests to a pod for a moment after it has stopped. */
const PROXY_LAG_MS = 3000;

/**
 * The times at which a lost request is not our doing. The app stops listening at SIGTERM, so it loses requests
 * whenever a pod stops without a drain: by somebody else's hand, or under a strategy that promises no drain.
 */
export class Excuses {
  private readonly spans: { from: number; until: number }[] = [];

  begin(from: number) {
    this.spans.push({ from, until: Number.POSITIVE_INFINITY });
  }

  endAll() {
    for (const span of this.spans) span.until = Math.min(span.until, Date.now() + PROXY_LAG_MS);
  }

  covers = (time: number) => this.spans.some(({ from, until }) => from <= time && time <= until);
}
