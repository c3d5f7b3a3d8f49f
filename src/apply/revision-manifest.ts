/** A revision's objects as YAML, which Helm and kubectl can apply. */
import { klona } from 'klona/json';
import { stringify } from 'yaml';
import { groupBy } from '../group-by.js';
import type { Draft } from '../kube/kinds.js';
import { annotate, nameOf } from '../kube/objects.js';
import { isHook } from '../manifests/hooks.js';
import { isList, isMap, type Manifest, type ManifestObject, valueAt } from '../manifests/manifest.js';
import { splitDocuments } from '../manifests/yaml.js';
import { Refusal } from '../refusal.js';
import { isKept, KEEP } from './helm.js';
import type { StoredObjects } from './helm-release.js';
import { isNeverDeleted } from './order.js';

const NOT_PRUNED = '# rollout: dropped from the manifests, and not pruned yet\n';
const POLICY_ADDED = '# rollout: the resource policy is added, since deleting this could lose data\n';

/** With every text quoted, no parser can take one for a number, a date or a boolean. */
const STYLE = {
  version: '1.1',
  compat: 'core',
  lineWidth: 0,
  aliasDuplicateObjects: false,
  sortMapEntries: true,
  defaultKeyType: 'PLAIN',
  defaultStringType: 'QUOTE_DOUBLE',
  doubleQuotedAsJSON: true,
} as const;

export interface RevisionObjects {
  manifests: Manifest[];
  /** Those that an earlier revision had. They are listed so that a later release, or `helm uninstall`, deletes them. */
  notPruned: Manifest[];
}

/** Hooks are kept out of the manifest, and have no event of Helm's, so that `helm rollback` never runs one. */
export function writeObjects(objects: Draft[], notPruned: Draft[]): StoredObjects {
  const documents = [
    ...objects.map((object) => ({ object, text: withPolicy(object) })),
    ...notPruned.map((object) => ({ object, text: documentOf(object, NOT_PRUNED) })),
  ];
  const hooks = documents.filter(({ object }) => isHook(object));
  return {
    manifest: documents.flatMap(({ object, text }) => (isHook(object) ? [] : text)).join(''),
    hooks: hooks.map(({ object, text }) => ({ name: nameOf(object), kind: object.kind, manifest: text, events: [] })),
  };
}

function withPolicy(object: Draft): string {
  if (!isNeverDeleted(object) || isKept(object)) return documentOf(object, '');
  const kept = klona(object);
  annotate(kept, KEEP);
  return documentOf(kept, POLICY_ADDED);
}

/** JSON leaves some characters as they are that YAML forbids, or reads as line ends. */
function documentOf(object: Draft, comment: string): string {
  const text = stringify(object, STYLE).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  // The library leaves this key plain, where it would mean a merge.
  return `---\n${comment}${text.replace(/^([ -]*)<<:/gm, '$1"<<":')}`;
}

/** `name` stands for the file in messages. */
export function readObjects(name: string, { manifest, hooks }: StoredObjects): RevisionObjects {
  const text = manifest + hooks.flatMap((hook) => (hook.events?.length ? [] : hook.manifest)).join('');
  const found: RevisionObjects = { manifests: [], notPruned: [] };
  for (const document of splitDocuments(name, text)) {
    const { value, faults } = document.read();
    if (faults[0]) throw new Refusal('DamagedRecord', faults[0]);
    if (!value) continue;
    const object = value as ManifestObject;
    if (document.text.startsWith(`---\n${POLICY_ADDED}`)) removePolicy(object);
    const list = document.text.startsWith(`---\n${NOT_PRUNED}`) ? found.notPruned : found.manifests;
    list.push({ object, place: (path) => document.place(path) });
  }
  return found;
}

function removePolicy({ metadata }: ManifestObject): void {
  for (const key of Object.keys(KEEP)) delete metadata.annotations?.[key];
  if (Object.keys(metadata.annotations ?? {}).length === 0) delete metadata.annotations;
}

/** The objects that a chart has rendered. Lines mean little there, so each is placed by the template that Helm names. */
export function readChartObjects(text: string, template = 'the chart'): Manifest[] {
  let source = template;
  const all = [...splitDocuments('', text)].flatMap((document) => {
    source = /^# Source: (.+)/m.exec(document.text)?.[1] ?? source;
    const place = source;
    const { value, faults } = document.read();
    if (faults[0]) throw new Refusal('InvalidManifest', faults[0].replace(/^:\d+/, place));
    return itemsOf(value).map((object) => {
      const isNamed = ['name', 'generateName'].some((key) => typeof valueAt(object, ['metadata', key]) === 'string');
      if (isNamed && typeof object.apiVersion === 'string' && typeof object.kind === 'string')
        return { object, place: () => place };
      throw new Refusal('InvalidManifest', `${place}: an object lacks its apiVersion, kind or name`);
    });
  });
  // Helm 4 lets a chart render the very same object twice.
  return groupBy(all, ({ object }) => JSON.stringify(object)).map(([first]) => first);
}

function itemsOf(value: unknown): ManifestObject[] {
  if (!isMap(value) || Object.keys(value).length === 0) return [];
  return isList(value) ? ((value.items ?? []) as unknown[]).flatMap(itemsOf) : [value as ManifestObject];
}
