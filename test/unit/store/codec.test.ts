import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { digestOf } from '../../../src/reconcilers/resource/drift.js';
import { Refusal } from '../../../src/refusal.js';
import {
  checkReadable,
  decodeMembers,
  decodeSpecs,
  decodeState,
  encodeSpecs,
  encodeState,
} from '../../../src/store/codec.js';
import { FIXTURES, pack, storedIn, unpack } from '../../stored/fixtures.js';

const SECRET = 'hunter2';

/** A fixture's record as plain JSON to change, and `decode` to read what has become of it. */
function recordOf(name: string) {
  const { configMap, secrets } = storedIn(name);
  const stored = {
    state: JSON.parse(configMap.data['release.json']),
    specs: JSON.parse(unpack(secrets[0].data.chunk)),
  };
  const decode = ({ state, specs } = stored) => {
    const decoded = decodeState({ ...configMap, data: { 'release.json': JSON.stringify(state) } });
    const secret = { ...secrets[0], data: { chunk: pack(JSON.stringify(specs)) } };
    return { state: decoded, specs: decodeSpecs(configMap, decoded, [secret]) };
  };
  return { configMap, secrets, stored, decode };
}

function refusalOf(read: () => unknown) {
  try {
    read();
  } catch (error) {
    expect(error).toBeInstanceOf(Refusal);
    expect(`${error.message} ${error.next} ${error.cause}`).not.toContain(SECRET);
    return error;
  }
}

/** Every value in it, as the object that holds it and its key there. */
function placesIn(value) {
  if (typeof value !== 'object' || value === null) return [];
  return Object.keys(value).flatMap((key) => [[value, key], ...(key === 'managedFields' ? [] : placesIn(value[key]))]);
}

describe.for(FIXTURES)('the stored release %s', (name) => {
  test('is written back byte for byte, and so are its anchors', () => {
    const { configMap, secrets, items } = storedIn(name);
    for (const each of items.filter(({ data }) => data?.['release.json'] && !data.claims))
      expect(encodeState(decodeState(each))).toBe(each.data['release.json']);

    const specs = decodeSpecs(configMap, decodeState(configMap), secrets);
    expect(encodeSpecs(specs).map(unpack)).toEqual(secrets.map(({ data }) => unpack(data.chunk)));
  });

  test('keeps keys that this version does not know', () => {
    const { stored, decode } = recordOf(name);
    const { state, specs } = stored;
    const memories = state.members.map(({ memory }) => memory);
    for (const each of [state, state.settings, state.gates ?? {}, ...state.plan, ...state.members, ...memories])
      each.later = { added: [1, null] };
    for (const spec of specs) spec.later = { added: [1, null] };

    const decoded = decode();

    expect(encodeState(decoded.state)).toBe(JSON.stringify(state));
    expect(encodeSpecs(decoded.specs).map(unpack)).toEqual([JSON.stringify(specs)]);
  });

  test('with any one value changed is read as it stands, or refused without showing a value', () => {
    const { stored, decode, configMap } = recordOf(name);
    let seed = 1;
    const pick = (choices) => {
      seed = (seed * 48271) % 2147483647;
      return choices[seed % choices.length];
    };
    const counts = { read: 0, refused: 0 };
    const places = [placesIn(stored.state), placesIn(stored.specs)];
    for (let round = 0; round < 100; round++) {
      const [holder, key] = pick(places[round % 2]);
      const was = holder[key];
      holder[key] = pick([undefined, null, SECRET, -1, 0.5, true, [], [SECRET], {}, { toString: SECRET }]);
      const refusal = refusalOf(decode);
      if (refusal) expect(refusal.message).toContain(configMap.metadata.name);
      else expect(JSON.stringify(decode())).toBe(JSON.stringify(stored));
      counts[refusal ? 'refused' : 'read']++;
      holder[key] = was;
    }
    expect(Math.min(counts.read, counts.refused)).toBeGreaterThan(10);
  });
});

test.for([
  ['canary', 'state.format', undefined, 'format: '],
  ['canary', 'state.format', { toString: 1 }, 'format: '],
  ['canary', 'state.phase', SECRET, 'phase: Invalid option: expected one of "new"'],
  ['canary', 'state.place', 99, 'place: beyond the end of the plan'],
  ['canary', 'state.chunks', 1e9, 'chunks: Too big'],
  ['canary', 'state.members', [], 'members: Too small'],
  ['canary', 'state.settings.drain', '5s', 'settings.drain: expected number, received string'],
  ['canary', 'state.plan.0.percent', 101, 'plan[0].percent: Too big'],
  ['canary', 'state.members.0.kind', 'CronJob', 'members[0]: not a kind of workload'],
  ['canary', 'state.members.0.memory.replicas.own', SECRET, 'members[0].memory.replicas.own: expected number'],
  ['canary', 'specs.0.before.spec', undefined, 'specs[0].before.spec: expected object'],
  ['canary', 'specs', [], 'specs'],
  ['pair@0.1.0', 'state.members.0.memory.second.pins', null, 'members[0].memory.second.pins: expected array'],
  ['pair@0.1.0', 'specs.0.endsOn', SECRET, 'specs[0].endsOn: Invalid option'],
  ['stateful-set@0.1.0', 'state.members.0.memory.course', {}, 'members[0].memory.course.percent'],
  ['daemon-set@0.1.0', 'specs.0.earlier', SECRET, 'specs[0].earlier: expected object'],
  ['new-workload@0.1.0', 'specs.3.wanted', undefined, 'specs[3].wanted: expected object'],
  ['configuration@0.1.0', 'specs.1.draft', SECRET, 'specs[1].draft: expected object'],
  ['routed-canary@0.1.0', 'state.members.0.memory.routing.twins', [], 'members[0].memory.routing.twins'],
  ['gates@0.1.0', 'state.gates.traces.0.resource', {}, 'gates.traces[0].resource.apiVersion'],
  ['gates@0.1.0', 'specs.1', SECRET, 'specs[1]: expected object'],
])('%s with a wrong %s is refused, and the field is named', ([name, path, value, words]) => {
  const { stored, decode } = recordOf(name);
  const keys = path.split('.');
  keys.slice(0, -1).reduce((holder, key) => holder[key], stored)[keys.at(-1)] = value;

  expect(refusalOf(decode)).toMatchObject({ reason: 'DamagedRecord', message: expect.stringContaining(words) });
  expect(() => checkReadable(stored.state, stored.specs)).toThrow(words);
});

test.for([
  [undefined, 'its release.json is missing or is not JSON'],
  [`{"id": ${SECRET}`, 'its release.json is missing or is not JSON'],
  ['null', 'release.json: expected object, received null'],
  [`"${SECRET}"`, 'release.json: expected object, received string'],
])('a record that holds %s is refused, with a way out that names its workload', ([text, words]) => {
  const configMap = { ...storedIn('stateful-set@0.1.0').configMap, data: { 'release.json': text } };

  expect(refusalOf(() => decodeState(configMap))).toMatchObject({
    reason: 'DamagedRecord',
    message: expect.stringContaining(
      `configmap/rollout-a86f6010aa should hold a release, and cannot be read: ${words}`,
    ),
    next: ['kubectl delete configmap/rollout-a86f6010aa -n stored-home', 'rollout abort sts/web -n stored-home'],
  });
  expect(decodeMembers(configMap)).toEqual([]);
});

test.for([
  ['nothing', () => undefined],
  ['plain text', () => btoa(SECRET)],
  ['half of its chunk', (chunk) => chunk.slice(0, chunk.length / 2)],
  ['a changed byte', (chunk) => chunk.slice(0, 99) + (chunk[99] === 'A' ? 'B' : 'A') + chunk.slice(100)],
  ['broken JSON', () => pack(`[${SECRET}`)],
])('a Secret that holds %s is refused, with a way out', ([, change]) => {
  const { configMap, secrets } = storedIn('canary');
  const secret = { ...secrets[0], data: { chunk: change(secrets[0].data.chunk) } };

  expect(refusalOf(() => decodeSpecs(configMap, decodeState(configMap), [secret]))).toMatchObject({
    reason: 'DamagedRecord',
    message: expect.stringContaining('in secret/rollout-dcb44a944d-0, the data is corrupt'),
    next: ['kubectl delete secret/rollout-dcb44a944d-0 -n stored-canary', 'rollout abort --id stored -n stored-canary'],
  });
});

test('a record whose memory is damaged still tells what it holds', () => {
  const { configMap, stored } = recordOf('new-workload@0.1.0');
  stored.state.members[3].memory = null;

  const members = decodeMembers({ ...configMap, data: { 'release.json': JSON.stringify(stored.state) } });

  expect(members.map(({ name }) => name)).toEqual(['worker', 'web', 'web', 'worker']);
});

test('specs that fill more than one Secret are split, and joined again', () => {
  const { configMap, stored, secrets } = recordOf('canary');
  stored.specs[0].cause = randomBytes(1_000_000).toString('base64');

  const chunks = encodeSpecs(stored.specs);

  expect(chunks.map((chunk) => atob(chunk).length < 2 ** 20)).toEqual([true, true]);
  const split = chunks.map((chunk) => ({ ...secrets[0], data: { chunk } }));
  expect(decodeSpecs(configMap, stored.state, split)).toEqual(stored.specs);
});

test('the stored digests of created objects are what this version computes', () => {
  const { items } = storedIn('configuration@0.2.0');
  const { state, specs } = recordOf('configuration@0.2.0').stored;
  for (const at of [0, 1]) {
    const { uid, digest } = state.members[at].memory;
    const live = items.find(({ metadata }) => metadata.uid === uid);
    expect(digestOf(live, specs[at].draft)).toBe(digest);
  }
});

test('specs that are compressed in several pieces read as one list', () => {
  const specs = Array.from({ length: 5 }, (_, at) => ({ text: `é${at}`.repeat(1_500_000) }));

  expect(encodeSpecs(specs).map(unpack).join() === JSON.stringify(specs)).toBe(true);
});
