/** The program that a guard's Job runs. It exits 0 once the release is over. After any other exit it is started again. */
import { readFileSync } from 'node:fs';
import { guard } from '../commands/guard.js';
import { type GuardOrders, ORDERS_FOLDER, ORDERS_KEY } from '../guard/orders.js';
import { SILENT } from '../kube/log.js';
import type { ReleaseEvent } from '../model/events.js';
import { SIGNAL_CODES } from './exit-codes.js';
import { LineView } from './output/line-view.js';
import { printResult } from './output/result.js';
import { Notifier } from './pipelines/notifier.js';

async function main(): Promise<number> {
  const orders: GuardOrders = JSON.parse(readFileSync(`${ORDERS_FOLDER}/${ORDERS_KEY}`, 'utf8'));
  Object.assign(process.env, orders.environment);
  const eviction = new AbortController();
  process.on('SIGTERM', () => eviction.abort());

  const view = new LineView();
  const warn = (text: string): void => view.hear({ type: 'notice', level: 'warning', text });
  const notifiers = orders.notify.map((url) => new Notifier(new URL(url), warn, orders.release.id));
  const emit = (event: ReleaseEvent): void => {
    const named = event.type === 'connected' ? { ...event, context: orders.context } : event;
    for (const reporter of [view, ...notifiers]) reporter.hear(named);
  };
  const show = view.show.bind(view);
  const { ended, isOver } = await guard(orders, { log: SILENT, emit, show, signal: eviction.signal });
  printResult(ended, false);
  if (ended.outcome !== 'refused') await Promise.all(notifiers.map((notifier) => notifier.end(ended)));
  return isOver ? 0 : eviction.signal.aborted ? SIGNAL_CODES.SIGTERM : 1;
}

void main().then((code) => process.stderr.write('', () => process.exit(code)));
