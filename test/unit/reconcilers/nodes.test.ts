import { expect, test } from 'vitest';
import { ClusterReader } from '../../../src/apply/cluster-reader.js';
import { ApiError } from '../../../src/kube/errors.js';
import { needsNoPull } from '../../../src/reconcilers/deployment/nodes.js';

const DIGEST = `sha256:${'a'.repeat(64)}`;
const node = (names, spec = {}) => ({ metadata: {}, spec, status: { images: [{ names }] } });
const full = node(['docker.io/library/web:2', `docker.io/library/web@${DIGEST}`]);
const pod = (image, more = {}) => ({ containers: [{ name: 'app', image, ...more }] });
const listing =
  (items, metadata = {}) =>
  async () => ({ items, metadata });

test.for([
  ['all nodes have the tag', true, pod('web:2'), listing([full, full])],
  ['all nodes have the digest', true, pod(`web:3@${DIGEST}`), listing([full])],
  ['only a tainted node lacks it', true, pod('web:2'), listing([full, node([], { taints: [{ key: 'a' }] })])],
  ['one node lacks it', false, pod('web:2'), listing([full, node([])])],
  ['the tag differs', false, pod('web:20'), listing([full])],
  ['the digest differs', false, pod(`web:2@sha256:${'b'.repeat(64)}`), listing([full])],
  ['the registry differs', false, pod('example.com/web:2'), listing([full])],
  ['it is always pulled', false, pod('web:2', { imagePullPolicy: 'Always' }), listing([full])],
  ['an init container has another', false, { ...pod('web:2'), initContainers: [{ image: 'init:1' }] }, listing([full])],
  ['there are more nodes than were read', false, pod('web:2'), listing([full], { continue: 'more' })],
  ['there are no nodes', false, pod('web:2'), listing([])],
  ['nodes may not be listed', false, pod('web:2'), () => Promise.reject(new ApiError(403, 'forbidden'))],
])('where %s, that a pod needs no pull is %s', async ([, expected, spec, call]) => {
  expect(await needsNoPull(new ClusterReader({ call }), spec)).toBe(expected);
});
