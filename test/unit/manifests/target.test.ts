import { expect, test } from 'vitest';
import { checkNamespace, parseTarget } from '../../../src/manifests/target.js';
import { refusalOf } from '../refusal-of.js';

test.each([
  ['web', undefined],
  ['deploy/web', 'Deployment'],
  ['deployment web', 'Deployment'],
  ['Deployments/web', 'Deployment'],
  ['deployment.apps/web', 'Deployment'],
  ['sts/web', 'StatefulSet'],
  ['statefulset web', 'StatefulSet'],
  ['ds/web', 'DaemonSet'],
  ['daemonsets.v1.apps/web', 'DaemonSet'],
])('"%s" names web as a %s', (line, kind) => {
  expect(parseTarget(line.split(' '), undefined)).toEqual({ name: 'web', kind });
});

test('a target may be a selector, or left out', () => {
  expect(parseTarget([], 'tier=front')).toEqual({ selector: 'tier=front' });
  expect(parseTarget([], undefined)).toEqual({});
});

test.each([
  [['deploy/'], undefined],
  [[''], undefined],
  [['svc/web'], undefined],
  [['deploy/web', 'deploy/api'], undefined],
  [['web?x=1'], undefined],
  [['web'], 'tier=front'],
  [[], ' '],
])('%j with the selector %j is refused', (words, selector) => {
  expect(refusalOf(() => parseTarget(words, selector)).reason).toBe('InvalidTarget');
});

test.each(['', 'Shop', 'a/b', 'a'.repeat(64)])('"%s" is no namespace', (namespace) => {
  expect(refusalOf(() => checkNamespace(namespace)).reason).toBe('InvalidOption');
});

test.each([
  ['api worker', /names several.* -l /],
  ['api,worker', /names several/],
  ['deploy api worker', /names several/],
  ['deploy/api sts/db', /names several/],
  ['cronjob report', /"cronjob" is not a kind that can be released/],
])('"%s" is refused for its real fault', (line, message) => {
  expect(refusalOf(() => parseTarget(line.split(' '), undefined)).message).toMatch(message);
});
