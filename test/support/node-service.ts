import { cluster } from './app.js';

export { NODE_SERVICE } from './service-script.js';

const VERSIONS = {
  v1: { DELAY_MS: 20 },
  v2: { DELAY_MS: 20 },
  // A busy machine adds up to 100 ms to each version.
  slow: { DELAY_MS: 500 },
  errors: { DELAY_MS: 20, ERROR_PERCENT: 30 },
};
let published: Promise<unknown> | undefined;

/** Makes `lab/service:v1`, `v2`, `slow` and `errors` pullable. */
export function publishService() {
  published ??= (async () => {
    for (const [tag, variables] of Object.entries(VERSIONS))
      await cluster.publishImage(`lab/service:${tag}`, { WITH: 'node', ...variables });
  })();
  return published;
}
