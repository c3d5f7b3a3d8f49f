import { setImmediate } from 'node:timers/promises';
import { problemsOf } from './checks.js';
import { helmHookOf, isPreHook } from './hooks.js';
import {
  excerpt,
  type FieldPath,
  isList,
  isMap,
  type Manifest,
  type ManifestObject,
  mismatch,
  typeOf,
  valueAt,
} from './manifest.js';
import { nameOf, readSources, type SourceOptions } from './sources.js';
import { MOST_FAULTS, splitDocuments, type YamlDocument } from './yaml.js';

interface Reading {
  manifests: Manifest[];
  notes: string[];
  warnings: { workload: string; text: string }[];
  /** Each is `FILE:LINE: cause`. An object with a fault is not among the manifests. */
  faults: string[];
}

interface ReadOptions extends SourceOptions {
  /** Hooks that come before an install or upgrade are read like other objects, and not skipped. */
  takesPreHooks?: boolean;
  mayBeEmpty?: boolean;
}

/** Reads and checks all that `-f` or `-k` names. It throws only when the signal aborts. */
export async function readManifests(sources: string[], options: ReadOptions): Promise<Reading> {
  const reading: Reading = { manifests: [], notes: [], warnings: [], faults: [] };
  const expansion = { bytes: 0 };
  for await (const found of readSources(sources, options)) {
    if ('note' in found) reading.notes.push(found.note);
    else if ('fault' in found) reading.faults.push(found.fault);
    else {
      for (const document of splitDocuments(found.file, found.text)) {
        const { value, faults, warnings } = document.read(expansion);
        reading.faults.push(...faults);
        reading.warnings.push(...warnings.map((text) => ({ workload: titleOf(value) ?? 'manifests', text })));
        if (faults.length === 0) collect(value, document, [], reading, options);
        if (reading.faults.length >= MOST_FAULTS) {
          const faults = [...reading.faults.slice(0, MOST_FAULTS), `${found.file}: stopped at ${MOST_FAULTS} faults`];
          return { ...reading, faults };
        }
        // Lets Ctrl-C through during a long input.
        await setImmediate();
        options.signal.throwIfAborted();
      }
    }
  }
  if (reading.manifests.length === 0 && reading.faults.length === 0 && !options.mayBeEmpty) {
    reading.faults.push(`${[...new Set(sources)].map(nameOf).join(', ')}: there are no objects to release`);
  }
  return reading;
}

function collect(
  value: unknown,
  document: YamlDocument,
  root: FieldPath,
  reading: Reading,
  options: ReadOptions,
): void {
  if (value === null || reading.faults.length >= MOST_FAULTS) return;
  const takesHook = options.takesPreHooks && isPreHook(value);
  // Argo CD's hooks get a new name at each run, where ours replace the last run's Job.
  if (takesHook && isMap(value) && isMap(value.metadata) && typeof value.metadata.generateName === 'string')
    value.metadata.name ??= value.metadata.generateName.replace(/[.-]+$/, '');
  const place = (path: FieldPath = []): string => document.place([...root, ...path]);
  if (!isMap(value)) {
    reading.faults.push(`${place()}: expected an object with apiVersion and kind, not ${typeOf(value)}`);
  } else if (isList(value)) {
    const items = value.items ?? [];
    if (!Array.isArray(items))
      reading.faults.push(`${place(['items'])}: ${mismatch(['items'], 'a list', items).cause}`);
    else
      for (const [at, item] of items.entries())
        collect(typed(item, value), document, [...root, 'items', at], reading, options);
  } else if (helmHookOf(value) !== undefined && !takesHook) {
    reading.notes.push(`${place()}: ${prefixOf(value)}skipped, since it is a Helm hook or test`);
    const hook = String(helmHookOf(value));
    const text = `it is a Helm hook (${excerpt(hook)}), and does not run; if the release needs it, run it first, or give a Job to --before-job`;
    if (/(?:pre|post)-(?:install|upgrade)/.test(hook))
      reading.warnings.push({ workload: titleOf(value) ?? place(), text });
  } else {
    const before = reading.faults.length;
    for (const { path, cause } of problemsOf(value)) {
      if (reading.faults.push(`${place(path)}: ${prefixOf(value)}${cause}`) >= MOST_FAULTS) break;
    }
    if (reading.faults.length === before) reading.manifests.push({ object: value as ManifestObject, place });
  }
}

/** The API server leaves the type out of the items of a list such as DeploymentList. */
function typed(item: unknown, list: Record<string, unknown>): unknown {
  if (!isMap(item) || item.kind || item.apiVersion || list.kind === 'List') return item;
  return { apiVersion: list.apiVersion, kind: String(list.kind).replace(/List$/, ''), ...item };
}

function titleOf(value: unknown): string | undefined {
  const [kind, name] = [valueAt(value, ['kind']), valueAt(value, ['metadata', 'name'])];
  if (typeof kind !== 'string' || typeof name !== 'string' || !kind || !name) return undefined;
  return excerpt(`${kind.toLowerCase()}/${name}`);
}

function prefixOf(value: unknown): string {
  const title = titleOf(value);
  return title ? `${title}: ` : '';
}
