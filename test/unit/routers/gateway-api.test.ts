import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { isAwaited, objectionTo } from '../../../src/routers/gateway-api/acceptance.js';
import { HeldRoute } from '../../../src/routers/gateway-api/held-route.js';
import { check } from '../seeded.js';

const SCOPE = { namespace: 'shop', routeNamespace: 'shop', prefix: '' };
const HEADER = { name: 'X-Canary', value: '1' };
const to = (name, weight = 1, more = {}) => ({ group: '', kind: 'Service', name, port: 80, weight, ...more });
const rule = (backendRefs, more = {}) => ({ matches: [{ path: { value: '/' } }], backendRefs, ...more });
const routeOf = (rules) => ({
  kind: 'HTTPRoute',
  metadata: { name: 'site', namespace: 'shop', uid: 'u', resourceVersion: '1', annotations: {} },
  spec: { rules },
});
const diversion = (name, percent, header?) => ({ percent, twins: { [name]: `${name}-new` }, header });
const weights = ({ spec }) =>
  spec.rules.map(({ backendRefs }) => backendRefs.map(({ name, weight }) => `${name} ${weight}`).join(', '));

const after = (route, writes) =>
  writes.reduce(
    (before, { operations }) => jsonPatch.applyPatch(structuredClone(before), structuredClone(operations)).newDocument,
    route,
  );
const divert = (route, name, ...how) => after(route, new HeldRoute(route, SCOPE).divert(name, diversion(name, ...how)));

function free(route, name, known?) {
  const writes = new HeldRoute(route, SCOPE).free(name, known);
  return writes.length > 0 ? free(after(route, writes), name, known) : route;
}

test.each([
  [[to('web')], 5, 'web 95, web-new 5'],
  [[to('web', 100)], 1, 'web 99, web-new 1'],
  [[to('web')], 100, 'web 0, web-new 100'],
  [[to('web')], 0, 'web 1'],
  [[to('web', 90), to('legacy', 10)], 5, 'web 855, web-new 45, legacy 100'],
  [[to('web', 19), to('legacy', 1)], 5, 'web 361, web-new 19, legacy 20'],
  [[to('web', 19), to('legacy', 1)], 1, 'web 791, web-new 8, legacy 42'],
  [[to('web', 1_000_000), to('legacy', 7)], 5, 'web 950000, web-new 50000, legacy 7'],
  [[to('web', 0), to('legacy', 7)], 5, 'web 0, legacy 7'],
  [[to('web', 1, { namespace: 'shop' })], 5, 'web 95, web-new 5'],
  [[to('web', 1, { namespace: 'other' })], 5, 'web 1'],
  [[to('web', 1, { group: 'multicluster.x-k8s.io', kind: 'ServiceImport' })], 5, 'web 1'],
  [[to('constructor')], 5, 'constructor 1'],
])('the backends %j at %i percent become %s', (backends, percent, expected) => {
  expect(weights(divert(routeOf([rule(backends)]), 'web', percent))).toEqual([expected]);
});

test('weights that version 0.1.0 wrote are known for ours, and only a route that it would misread has format 2', () => {
  const own = routeOf([rule([to('web', 19), to('legacy', 1)])]);
  const route = routeOf([rule([to('web', 1805), to('web-new', 95), to('legacy', 100)])]);
  const hold = { spec: own.spec, owners: [], diversions: { web: diversion('web', 5) } };
  route.metadata.annotations = { 'kube-rollout/held': JSON.stringify(hold) };
  expect(Object.keys(new HeldRoute(route, SCOPE).diversions)).toEqual(['web']);
  expect(free(route, 'web')).toEqual(own);
  expect(new HeldRoute(own, SCOPE).fitsFormat1).toBe(false);
  expect(new HeldRoute(routeOf([rule([to('web', 90), to('legacy', 10)])]), SCOPE).fitsFormat1).toBe(true);
});

test('workloads of one name in two namespaces share a route, and each sees only its own part', () => {
  const own = routeOf([rule([to('web')]), rule([to('web', 1, { namespace: 'blog' })])]);
  const fromBlog = (route) => new HeldRoute(route, { ...SCOPE, namespace: 'blog', prefix: 'httproute/shop/' });
  const route = divert(after(own, fromBlog(own).divert('web', diversion('web', 30))), 'web', 5);
  expect(weights(route)).toEqual(['web 95, web-new 5', 'web 70, web-new 30']);
  expect(fromBlog(route).diversions).toEqual({ web: diversion('web', 30) });
  expect(fromBlog(route).served).toEqual(['web']);
  const left = after(route, fromBlog(route).free('web'));
  expect(weights(left)).toEqual(['web 95, web-new 5', 'web 1']);
  expect(free(left, 'web')).toEqual(own);
});

test("a header gets a last rule with the rule's matches and filters, and the new version alone", () => {
  const filters = [{ type: 'URLRewrite' }];
  const tenant = { type: 'Exact', name: 'Tenant', value: 'a' };
  const matches = [{ path: { value: '/a' }, headers: [tenant] }, { method: 'POST' }];
  const own = [rule([to('web', 2, { filters }), to('legacy')], { name: 'main', matches, filters }), rule([to('api')])];
  const header = { type: 'Exact', ...HEADER };
  expect(divert(routeOf(own), 'web', 0, HEADER).spec.rules).toEqual([
    ...own,
    {
      matches: [
        { path: { value: '/a' }, headers: [tenant, header] },
        { method: 'POST', headers: [header] },
      ],
      filters,
      backendRefs: [to('web-new', 2, { filters })],
    },
  ]);
});

test('workloads that share a route get their shares, in any order, and leave it as it was', () => {
  const name = fc.constantFrom('web', 'api', 'auth');
  const backends = fc.uniqueArray(fc.tuple(name, fc.constantFrom(0, 1, 3, 100)), { selector: ([each]) => each });
  const move = fc.tuple(name, fc.option(fc.integer({ min: 0, max: 100 })), fc.constantFrom(undefined, HEADER));
  const shareOf = ({ backendRefs }, ...names) => {
    const total = (list) => list.reduce((sum, { weight }) => sum + weight, 0);
    return total(backendRefs.filter((each) => names.includes(each.name))) / (total(backendRefs) || 1);
  };
  // Weights that would pass 999 may be rounded.
  const isNear = (exact) => (share) => Math.abs(share - exact) <= exact / 100;
  check(
    fc.property(fc.array(backends, { maxLength: 4 }), fc.array(move), (lists, moves) => {
      const own = routeOf(lists.map((list) => rule(list.map((each) => to(...each)))));
      const percents = { web: 0, api: 0, auth: 0 };
      let route = own;
      for (const [workload, percent, header] of moves) {
        route = percent === null ? free(route, workload) : divert(route, workload, percent, header);
        percents[workload] = percent ?? 0;
        expect(new HeldRoute(route, SCOPE).isChangedByOthers).toBe(false);
        if (percent !== null)
          expect(new HeldRoute(route, SCOPE).divert(workload, diversion(workload, percent, header))).toEqual([]);
        for (const [index, original] of own.spec.rules.entries()) {
          for (const [each, share] of Object.entries(percents)) {
            const now = route.spec.rules[index];
            expect(shareOf(now, each, `${each}-new`)).toSatisfy(isNear(shareOf(original, each)));
            expect(shareOf(now, `${each}-new`)).toSatisfy(isNear((shareOf(original, each) * share) / 100));
          }
        }
      }
      expect(Object.keys(percents).reduce((left, each) => free(left, each), route)).toEqual(own);
    }),
    100,
  );
}, 120_000);

test.each([
  ['adds a rule', ({ spec }) => spec.rules.unshift(rule([to('api')])), true, ['api 1', 'web 2']],
  ['adds a host', ({ spec }) => Object.assign(spec, { hostnames: ['a'] }), true, ['web 2']],
  ['adds a filter', ({ spec }) => Object.assign(spec.rules[0], { filters: [] }), true, ['web 2']],
  ['adds a backend', ({ spec }) => spec.rules[0].backendRefs.push(to('api', 50)), false, ['web 100, api 50']],
  ['takes the old side out', ({ spec }) => spec.rules[0].backendRefs.shift(), false, ['web 5']],
  ['writes all rules anew', ({ spec }) => Object.assign(spec, { rules: [rule([to('web', 7)])] }), false, ['web 7']],
  ['spoils the annotation', ({ metadata }) => Object.assign(metadata, { annotations: {} }), false, ['web 100']],
])('when someone %s, that is noticed and kept', (_, change, isIntact, expected) => {
  const route = divert(routeOf([rule([to('web', 2)])]), 'web', 5, HEADER);
  change(route);
  const held = new HeldRoute(route, SCOPE);
  expect('web' in held.diversions).toBe(isIntact);
  if (isIntact) expect(held.isChangedByOthers).toBe(true);
  const freed = free(route, 'web', diversion('web', 0, HEADER));
  expect(weights(freed)).toEqual(expected);
  expect(freed.metadata.annotations).toEqual({});
  const withoutBackends = ({ backendRefs: _, ...rest }) => rest;
  expect(freed.spec.rules.map(withoutBackends)).toEqual(
    route.spec.rules.slice(0, expected.length).map(withoutBackends),
  );
});

const answer = (name, observedGeneration, conditions = {}) => ({
  parentRef: { name, namespace: 'shop' },
  conditions: Object.entries({ Accepted: 'True', ...conditions }).map(([type, status]) => ({
    type,
    status,
    observedGeneration,
    reason: 'Why',
  })),
});

test.each([
  [[answer('a', 2), answer('b', 2)], undefined, false],
  [[answer('a', 2), answer('b', 2), answer('detached', 1)], undefined, false],
  [[answer('a', 2), answer('b', 1)], { isRejected: false, text: 'gateway/b has not answered' }, true],
  [[answer('a', 2)], { isRejected: false, text: 'gateway/b has not answered' }, false],
  [[answer('a', 1), answer('b', 2, { Accepted: 'False' })], { isRejected: true, text: 'gateway/b says Why' }, true],
  [
    [answer('a', 2, { ResolvedRefs: 'False' }), answer('b', 2)],
    { isRejected: true, text: 'gateway/a says Why' },
    false,
  ],
  [
    [answer('a', 2), answer('b', 2, { PartiallyInvalid: 'True' })],
    { isRejected: true, text: 'gateway/b says Why' },
    false,
  ],
])('a route is in force only when each parent has accepted its last change: %#', (parents, objection, awaited) => {
  const route = {
    metadata: { namespace: 'shop', generation: 2 },
    spec: { parentRefs: [{ name: 'a' }, { name: 'b' }] },
    status: { parents },
  };
  expect(objectionTo(route)).toEqual(objection);
  expect(isAwaited(route)).toBe(awaited);
});
