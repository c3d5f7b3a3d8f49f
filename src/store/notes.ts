/**
 * What those without the lock write to a release's record. Notes are annotations, so a run that saves its state keeps
 * them, and they go when the record does.
 */

import { isDeepStrictEqual } from 'node:util';
import { klona } from 'klona/json';
import { z } from 'zod';
import type { CallOptions, Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import type { ConfigMap } from '../kube/kinds.js';
import { readAnnotation } from '../kube/marks.js';
import { annotate } from '../kube/objects.js';
import type { Failure } from '../model/reconciler.js';
import type { Result } from '../model/result.js';
import { opaque } from '../model/stored.js';

const REQUEST = 'request.kube-rollout/';
const WATCHER = 'watcher.kube-rollout/';
const ENDING = 'kube-rollout/ending';
const LONGEST_MESSAGE = 8000;

/** How often a watcher says that it is there. It counts as gone once it has missed two turns. */
export const HEARTBEAT_MS = 30_000;
const SILENT_MS = 2.5 * HEARTBEAT_MS;

export type Notes = Record<string, string | undefined>;
export type Verb = 'abort' | 'pause' | 'promote';

const request = z.object({
  id: z.string(),
  by: z.string(),
  /** The step that the asker saw. A promotion is for that step alone. */
  place: z.number(),
  /** The step's wait is to end too. */
  now: z.boolean().optional(),
});
export type RunRequest = z.infer<typeof request>;

const watcher = z.object({ name: z.string(), since: z.string(), lastHeardFrom: z.string() });
export type Watcher = z.infer<typeof watcher>;

const ending = z.object({
  outcome: z.enum(['succeeded', 'aborted', 'failed']),
  reason: z.string(),
  message: z.string(),
  restored: z.boolean(),
  left: z.array(z.string()),
  failure: opaque<Failure>().optional(),
});

export function requestOn(record: ConfigMap, verb: Verb): RunRequest | undefined {
  return readAnnotation(record, REQUEST + verb, request);
}

export function requestNote(verb: Verb, asked: RunRequest): Notes {
  return { [REQUEST + verb]: JSON.stringify(asked) };
}

/** Those that were heard from lately. That goes by two machines' clocks, so no write may rest on it. */
export function watchersOn(record: ConfigMap): Watcher[] {
  return keysOn(record, WATCHER).flatMap((key) => liveWatcher(record, key) ?? []);
}

/** Adds or removes one watcher, and removes those that have fallen silent. */
export function watcherNote(record: ConfigMap, id: string, present: Watcher | undefined): Notes {
  const silent = keysOn(record, WATCHER).filter((key) => !liveWatcher(record, key));
  return {
    ...Object.fromEntries(silent.map((key) => [key, undefined])),
    [WATCHER + id]: present && JSON.stringify(present),
  };
}

/** How the release ended. It stands only in the record's last version, which a watch delivers. */
export function endingOn(record: ConfigMap): z.infer<typeof ending> | undefined {
  return readAnnotation(record, ENDING, ending);
}

export function endingNote({ outcome, reason, message, restored, left, failure }: Result): Notes {
  const words = { message: message.slice(0, LONGEST_MESSAGE), failure: failure && { ...failure, logs: undefined } };
  return { [ENDING]: JSON.stringify({ outcome, reason, restored, left, ...words }) };
}

/** Whether anyone may be waiting to hear how the release ends. */
export function isFollowed(record: ConfigMap): boolean {
  return [REQUEST, WATCHER, ENDING].some((prefix) => keysOn(record, prefix).length > 0);
}

/** Resolves to false if the record is gone. */
export async function writeNotes(
  client: Client,
  record: ConfigMap,
  notesFor: (current: ConfigMap) => Notes,
  options: CallOptions = {},
): Promise<boolean> {
  let current: ConfigMap | undefined = record;
  while (current) {
    const draft = klona(current);
    annotate(draft, notesFor(current));
    if (current !== record && isDeepStrictEqual(draft, current)) return true;
    if (await client.update(draft, options).catch(ignoring(404, 409))) return true;
    current = await client.get(record, options);
  }
  return false;
}

function liveWatcher(record: ConfigMap, key: string): Watcher | undefined {
  const found = readAnnotation(record, key, watcher);
  return found && Date.now() - Date.parse(found.lastHeardFrom) < SILENT_MS ? found : undefined;
}

function keysOn({ metadata }: ConfigMap, prefix: string): string[] {
  return Object.keys(metadata.annotations ?? {}).filter((key) => key.startsWith(prefix));
}
