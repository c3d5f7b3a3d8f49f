import { Duplex } from 'node:stream';
import { expect, test } from 'vitest';
import { exchange } from '../../../src/kube/exchange.js';

test('a connection is handed back only once its request has let go of it', async () => {
  // As over a port-forward on a busy machine, a write is confirmed only after its answer, and during the next request.
  let writes = 0;
  const over = new Duplex({
    read() {},
    write(chunk, _encoding, done) {
      if (chunk.length === 0) return done();
      const isFirst = writes++ === 0;
      setTimeout(() => this.push('HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok'), isFirst ? 0 : 50);
      setTimeout(done, isFirst ? 30 : 0);
    },
  });
  const request = { headers: {}, over, timeoutMs: 5000, mostBytes: 100, signal: new AbortController().signal };

  for (let sent = 0; sent < 3; sent++)
    expect(await exchange(new URL('http://localhost/'), request)).toMatchObject({ body: 'ok', isReusable: true });
});
