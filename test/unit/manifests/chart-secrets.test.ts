import { expect, test } from 'vitest';
import { secretsAmong } from '../../../src/manifests/charts/secrets.js';
import { Redactor } from '../../../src/model/redactor.js';
import { AWKWARD } from '../../support/manifests.js';

const web = { kind: 'Deployment', metadata: { name: 'storefront' }, spec: { image: 'shop.example/web:2026.12.1' } };

function told(values, message: string, objects: object[] = [web]) {
  const redactor = new Redactor();
  redactor.learn(secretsAmong(values, objects));
  return redactor.redact({ message }).message;
}

test.for([
  ['a long value', { dsn: 'db://me:pw@db' }, 'cannot reach db://me:pw@db', 'cannot reach ***'],
  ['a short one under a telling key', { auth: { password: 1234 } }, 'pin 1234, port 12345', 'pin ***, port 12345'],
  ['one in base64', { apiKey: 'hunter22' }, 'got aHVudGVyMjI=', 'got ***'],
  ['one in JSON', { note: AWKWARD }, `value ${JSON.stringify(AWKWARD)}`, 'value "***"'],
  ['a line of one', { pem: 'first line\nsecond line' }, 'at second line', 'at ***'],
  ['a password that is part of a name', { password: 'store' }, 'storefront: store', 'storefront: ***'],
  ['no short value', { level: 'debug' }, 'debug it', 'debug it'],
  ['no name or tag', { name: 'storefront', tag: '2026.12.1' }, 'storefront:2026.12.1', 'storefront:2026.12.1'],
])('hides %s', ([, values, message, expected]) => {
  expect(told(values, message)).toBe(expected);
});

test('hides what a chart has generated for a Secret', () => {
  const secret = { kind: 'Secret', metadata: { name: 'db' }, data: { name: btoa('Zk3x9QwErT') } };
  expect(told({}, 'using Zk3x9QwErT', [secret])).toBe('using ***');
});

test('leaves the keys that programs read as they are', () => {
  const redactor = new Redactor();
  redactor.learn(['succeeded']);
  const ended = { outcome: 'succeeded', failure: { logs: ['succeeded'] } };
  expect(redactor.redact(ended)).toEqual({ outcome: 'succeeded', failure: { logs: ['***'] } });
});
