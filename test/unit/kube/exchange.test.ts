import { Duplex } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { exchange } from '../../../src/kube/exchange.js';

const REFUSED = new Error('nothing listens');

const silentConnection = () =>
  new Duplex({ read: () => undefined, write: (_chunk, _encoding, done) => done() }).on('error', () => undefined);

const askOver = (over: Duplex, timeoutMs = 60_000) =>
  exchange(new URL('http://localhost'), {
    over,
    timeoutMs,
    headers: {},
    mostBytes: 1,
    signal: new AbortController().signal,
  });

test('a connection that failed before the request gives its error', async () => {
  const over = silentConnection().destroy(REFUSED);
  await expect(askOver(over)).rejects.toBe(REFUSED);
  await setImmediate();
  await expect(askOver(over)).rejects.toBe(REFUSED);
});

test('a connection that fails as the request begins gives its error', async () => {
  const over = silentConnection();
  const asked = askOver(over);
  over.destroy(REFUSED);
  await expect(asked).rejects.toBe(REFUSED);
});

test('a connection that stays silent ends at the deadline', async () => {
  await expect(askOver(silentConnection(), 10)).rejects.toThrow('no response within 0.01s');
});
