/**
 * The only way between a record's stored form and the code's types. The schemas check and never convert: what is
 * returned is what was parsed, so keys that this version does not know are written back as they were.
 */

import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';
import { quietly } from '../kube/errors.js';
import type { Address, ConfigMap, Secret } from '../kube/kinds.js';
import { addressOf, titleOf } from '../kube/objects.js';
import { targetFor } from '../manifests/target.js';
import { opaque } from '../model/stored.js';
import { typeOf } from '../reconcilers/registry.js';
import { Refusal } from '../refusal.js';
import { FORMAT, type ReleaseState, STATE_KEY, stateSchema } from './state.js';

/** An object holds one mebibyte. */
const CHUNK_BYTES = 900_000;
const PIECE_LENGTH = 4_000_000;

export function encodeState(state: ReleaseState): string {
  return JSON.stringify(state);
}

export function decodeState({ metadata, data }: Pick<ConfigMap, 'metadata' | 'data'>): ReleaseState {
  const record = addressOf('ConfigMap', metadata.namespace, metadata.name);
  const state = parse(data?.[STATE_KEY]) as ReleaseState | undefined;
  if (typeof state?.format === 'number' && state.format > FORMAT) {
    throw new Refusal(
      'NewerRecord',
      `A newer rollout wrote ${titleOf(record)} in format ${state.format}; this one reads up to ${FORMAT}. Upgrade rollout to go on with that release.`,
    );
  }
  const fault = state === undefined ? `its ${STATE_KEY} is missing or is not JSON` : faultInState(state);
  if (state && !fault) return state;
  // An abort that named no workload could hit another release in the namespace.
  const owners = metadata.ownerReferences?.map(({ kind, name }) => targetFor(addressOf(kind, '', name))) ?? [];
  throw damaged(record, fault, record, owners);
}

/** As much as still tells what a record holds, however damaged the rest is. */
export function decodeMembers({ data }: ConfigMap): ReleaseState['members'] {
  return (
    stateSchema.shape.members.safeParse((parse(data?.[STATE_KEY]) as ReleaseState | undefined)?.members).data ?? []
  );
}

/** The `chunk` of each Secret. */
export function encodeSpecs(specs: unknown[]): string[] {
  const packed = Buffer.concat(Array.from(piecesOf(specs), (piece) => gzipSync(piece)));
  return Array.from({ length: Math.ceil(packed.length / CHUNK_BYTES) }, (_, index) =>
    packed.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES).toString('base64'),
  );
}

/** The JSON of a list, never all of it in memory at once. Pieces that are compressed apart read as one gzip file. */
function* piecesOf(items: unknown[]): Generator<string> {
  let piece = '[';
  for (const [index, item] of items.entries()) {
    piece += `${index > 0 ? ',' : ''}${JSON.stringify(item) ?? null}`;
    if (piece.length < PIECE_LENGTH) continue;
    yield piece;
    piece = '';
  }
  yield `${piece}]`;
}

export function decodeSpecs(record: Address, state: ReleaseState, secrets: Secret[]): unknown[] {
  const packed = Buffer.concat(secrets.map(({ data }) => Buffer.from(data?.chunk ?? '', 'base64')));
  const specs = parse(quietly(() => gunzipSync(packed).toString()));
  const fault = specs === undefined ? 'the data is corrupt' : faultInSpecs(state, specs);
  if (!fault) return specs as unknown[];
  // Without one of its Secrets, the record still leads an abort to all of its workloads.
  const first = addressOf('Secret', record.metadata.namespace, `${record.metadata.name}-0`);
  throw damaged(record, `in ${secrets.map(titleOf).join(' or ')}, ${fault}`, first, [`--id ${state.id}`]);
}

/** A release that no later run could read could not be undone, so it must not begin. */
export function checkReadable(state: ReleaseState, specs: unknown[]): void {
  const fault = faultInState(parse(encodeState(state))) ?? faultInSpecs(state, specs.map(asStored));
  if (fault) throw new Error(`The release's record could not be read back, so it was not begun: ${fault}`);
}

/** No schema asks what a long text says, and copies of those would be most of a large release's memory. */
function asStored(spec: unknown): unknown {
  return parse(JSON.stringify(spec, (_, value) => (typeof value === 'string' ? value.slice(0, 1000) : value)));
}

function faultInState(value: unknown): string | undefined {
  const fault = faultIn(stateSchema, value, []);
  if (fault) return fault;
  const { members, place, plan } = value as ReleaseState;
  if (place >= plan.length) return 'place: beyond the end of the plan';
  return members
    .map((entry, at) => faultIn(typeOf(entry).stored.saved, entry.memory, ['members', at, 'memory']))
    .find(Boolean);
}

/** The entries' specs come first, and then the files of the gates, if there are any. */
function faultInSpecs({ members }: ReleaseState, specs: unknown): string | undefined {
  const schemas = members.map((entry) => typeOf(entry).stored.spec) as [z.ZodType];
  return faultIn(z.tuple(schemas, opaque()), specs, ['specs']);
}

/** zod says what it expected and quotes no value. Compiling a schema would cost more than its few uses. */
function faultIn(schema: z.ZodType, value: unknown, path: PropertyKey[]): string | undefined {
  const [issue] = schema.safeParse(value, { jitless: true }).error?.issues ?? [];
  const where = z.core.toDotPath([...path, ...(issue?.path ?? [])]) || STATE_KEY;
  return issue && `${where}: ${issue.message.replace(/^Invalid input: /, '')}`;
}

function damaged(record: Address, fault: string | undefined, toDelete: Address, toAbort: string[]): Refusal {
  const commands = [`kubectl delete ${titleOf(toDelete)}`, ...toAbort.map((each) => `rollout abort ${each}`)];
  const next = commands.map((command) => `${command} -n ${record.metadata.namespace}`);
  return new Refusal(
    'DamagedRecord',
    `${titleOf(record)} should hold a release, and cannot be read: ${fault}. If a newer rollout wrote it, upgrade. Otherwise restore it, or give the release up with \`${next.join('`, then `')}\`.`,
    next,
  );
}

/** The error is dropped, because it quotes the text, which may hold a secret. */
function parse(text = ''): unknown {
  return quietly(() => JSON.parse(text));
}
