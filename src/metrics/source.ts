import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../kube/errors.js';
import { formatDuration } from '../model/duration.js';
import { NoAnswer } from '../model/no-answer.js';
import { flagName } from '../model/options.js';
import { Refusal } from '../refusal.js';
import type { MetricProvider, QueryContext, Series } from './provider.js';
import { providerOf } from './registry.js';

const QUERY_MS = 30_000;
/** Before the release, a provider that is silent is only warned of. */
const TRYOUT_MS = 5000;
const RETRY_MS = 1000;

/** The provider that a gate's options choose, with the deadlines and retries that all providers get. */
export class MetricSource {
  readonly provider: MetricProvider;

  constructor(
    private readonly options: Record<string, unknown>,
    private readonly context: QueryContext,
  ) {
    this.provider = providerOf(options);
  }

  /** Refuses a query, an address or credentials that can never work. An outage may yet end, so it is no refusal. */
  async tryOut(queries: string[]): Promise<void> {
    const { provider, options, context } = this;
    try {
      for (const text of queries) await provider.ask({ text, timeoutMs: TRYOUT_MS }, options, context);
    } catch (error) {
      context.signal.throwIfAborted();
      if (error instanceof Refusal) throw error;
      context.warn(`${provider.title} does not answer: ${messageOf(error)}`);
    }
  }

  /** Tries until the gate's timeout, and then throws `NoAnswer`. Without a query, it only checks for an answer. */
  async query(text = this.provider.language.trivial, at?: number): Promise<Series[]> {
    const { provider, options, context } = this;
    const { signal, timeoutMs, warn } = context;
    const deadline = performance.now() + timeoutMs;
    for (;;) {
      try {
        return await provider.ask({ text, at, timeoutMs: Math.min(QUERY_MS, timeoutMs) }, options, context);
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof Refusal && error.reason === 'InvalidQuery') throw error;
        if (performance.now() >= deadline) {
          throw new NoAnswer({
            reason: `${provider.name.replace(/^./, (first) => first.toUpperCase())}Unavailable`,
            message: `${provider.title} gave no answer for ${formatDuration(timeoutMs)}`,
            detail: messageOf(error),
            hint: `Check ${flagName(provider.name)}, and that ${provider.title} is up. The new version may well be sound.`,
          });
        }
        warn(`${provider.title} does not answer: ${messageOf(error)}`);
        await sleep(RETRY_MS, null, { signal });
      }
    }
  }
}
