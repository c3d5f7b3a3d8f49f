import { setTimeout as sleep } from 'node:timers/promises';
import type { ReleaseEvent } from '../../model/events.js';
import type { Result } from '../../model/result.js';
import { Refusal } from '../../refusal.js';
import { startLines } from '../output/events.js';
import { markOf } from '../output/result.js';
import { plain, shorten } from '../output/text.js';
import type { Reporter } from '../reporter.js';

const POST_MS = 5000;
/** How long the exit waits for the last post. The release has ended by then. */
const LINGER_MS = 2000;
const MOST_LINES = 12;

/** A webhook's address is its password, so no message repeats it. */
export function checkWebhook(url: string): URL {
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  if (parsed && /^https?:$/.test(parsed.protocol) && !parsed.username && !parsed.password) return parsed;
  const fault = url === '' ? 'is empty; is a variable unset?' : 'takes an http or https URL without a user name.';
  throw new Refusal('InvalidOption', `--notify ${fault}`);
}

/** Posts a release's start, pause and end. Nothing waits for a post but the next one. */
export class Notifier implements Reporter {
  private readonly places = new Set<string>();
  private posting: Promise<void> = Promise.resolve();

  constructor(
    private readonly url: URL,
    private readonly warn: (text: string) => void,
    /** Of a release whose start another run has posted. */
    private id?: string,
  ) {}

  hear(event: ReleaseEvent): void {
    if (event.type === 'connected') this.places.add(`${event.context}/${event.namespace}`);
    if (event.type === 'paused')
      this.post(`⏸ Release ${event.id} is paused`, [event.message], {
        event: 'paused',
        outcome: 'paused',
        reason: 'AwaitingPromotion',
        restored: false,
      });
    if (event.type !== 'started' || this.id !== undefined) return;
    this.id = event.id;
    if (!event.resumed) this.post(`▸ Release ${event.id} has started`, startLines(event), { event: 'started' });
  }

  async end(ended: Result): Promise<void> {
    const { outcome, reason, restored, message } = ended;
    if (this.id === undefined || outcome === 'unchanged') return;
    const event = outcome === 'paused' || outcome === 'detached' ? outcome : 'ended';
    const words =
      { paused: 'is paused', detached: 'goes on in the cluster', aborted: 'was aborted' }[outcome as string] ??
      `has ${outcome}`;
    this.post(`${markOf(ended)} Release ${this.id} ${words}`, message.split('\n'), {
      event,
      outcome,
      reason,
      restored,
    });
    const isLate = await Promise.race([this.posting, sleep(LINGER_MS, true, { ref: false })]);
    if (isLate) this.warn(`--notify: ${this.url.host} has not answered`);
  }

  private post(headline: string, lines: string[], facts: object): void {
    const more = lines.length > MOST_LINES ? [`and ${lines.length - MOST_LINES} more lines`] : [];
    const text = [`${headline} in ${[...this.places].join(', ')}`, ...lines.slice(0, MOST_LINES), ...more]
      .map((line) => forSlack(shorten(plain(line), 300)))
      .join('\n');
    const body = JSON.stringify({ text, mrkdwn: false, unfurl_links: false, id: this.id, ...facts });
    this.posting = this.posting.then(() => this.send(body));
  }

  private async send(body: string): Promise<void> {
    const headers = { 'content-type': 'application/json' };
    try {
      const signal = AbortSignal.timeout(POST_MS);
      const { ok, status } = await fetch(this.url, { method: 'POST', headers, body, signal, redirect: 'manual' });
      if (!ok) this.warn(`--notify: ${this.url.host} has answered ${status}`);
    } catch {
      this.warn(`--notify: ${this.url.host} has not answered`);
    }
  }
}

/** In Slack, `<!channel>` would be a mention and `<url|words>` a link. */
function forSlack(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
}
