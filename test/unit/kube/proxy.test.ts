import { expect, test } from 'vitest';
import { proxyFor } from '../../../src/kube/proxy.js';

const PROXY = 'http://proxy.example:3128';

test("the server's scheme chooses the variable, in either case", () => {
  expect(proxyFor(new URL('https://api.example'), { https_proxy: 'proxy.example:3128' })).toBe(PROXY);
  expect(proxyFor(new URL('http://api.example'), { HTTP_PROXY: PROXY })).toBe(PROXY);
  expect(proxyFor(new URL('https://api.example'), { HTTP_PROXY: PROXY })).toBeUndefined();
});

test.each([
  ['localhost:6443', ''],
  ['127.0.0.2', ''],
  ['[::1]', ''],
  ['api.example', '*'],
  ['api.corp.example', 'other, CORP.example'],
  ['api.corp.example', '*.corp.example'],
  ['api.example', 'api.example:443'],
  ['192.0.2.7', '192.0.2.0/24'],
  ['[2001:db8::1]', '2001:db8::/32'],
  ['[2001:db8::1]:6443', '[2001:db8::1]:6443'],
])('%s is reached directly with NO_PROXY="%s"', (host, NO_PROXY) => {
  expect(proxyFor(new URL(`https://${host}`), { HTTPS_PROXY: PROXY, NO_PROXY })).toBeUndefined();
});

test.each([
  ['notcorp.example', 'corp.example'],
  ['corp.example', '.corp.example'],
  ['api.example:6443', 'api.example:443'],
  ['192.0.2.7', '198.51.100.0/24'],
  ['192.0.2.7', '192.0.2.0/99'],
  ['192.0.2.7', '192.0.2.0/-1'],
])('%s goes through the proxy with NO_PROXY="%s"', (host, NO_PROXY) => {
  expect(proxyFor(new URL(`https://${host}`), { HTTPS_PROXY: PROXY, NO_PROXY })).toBe(PROXY);
});
