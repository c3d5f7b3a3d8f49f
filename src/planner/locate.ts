import { typeOf } from '../apply/order.js';
import type { Client } from '../kube/client.js';
import { Discovery } from '../kube/discovery.js';
import type { Draft, Resource } from '../kube/kinds.js';
import { groupOf, keyOf, titleOf } from '../kube/objects.js';
import { type Manifest, valueAt } from '../manifests/manifest.js';
import { suggest } from '../refusal.js';

export const CRD = 'apiextensions.k8s.io/CustomResourceDefinition';

/** What was read from `-f`. */
export interface Input {
  manifests: Manifest[];
  notes: string[];
  warnings?: { workload: string; text: string }[];
  faults: string[];
  isKustomized?: boolean;
}

/** A manifest with its place in the cluster. */
export interface Located {
  manifest: Manifest;
  resource: Resource;
  /** With its namespace filled in, or taken out. */
  object: Draft;
  /** The name of its CustomResourceDefinition, if that is among the manifests. */
  definedBy?: string;
  /** A Job of an earlier revision, which is part of the app and is not run again. */
  hasRun?: boolean;
  /** It is created if it is missing, and is no part of the app. */
  isOnlyCreated?: boolean;
}

/** As with kubectl, a manifest must not contradict a namespace that was asked for by name, unless its own is `allowed`. */
export async function locate(
  client: Client,
  { manifests, faults: earlier }: Input,
  namespace: { name: string; isAskedFor: boolean; allowed?: Set<string | undefined> },
): Promise<{ located: Located[]; faults: string[] }> {
  const discovery = new Discovery(client);
  const definitions = manifests.filter(({ object }) => typeOf(object) === CRD);
  await Promise.all(manifests.map(({ object }) => discovery.kindsOf(object.apiVersion)));
  const faults = [...earlier];
  const located = new Map<string, Located>();
  for (const manifest of manifests) {
    const { apiVersion, kind, metadata } = manifest.object;
    const blame = (path: string[], cause: string): void => {
      faults.push(`${manifest.place(path)}: ${titleOf(manifest.object as Draft)}: ${cause}`);
    };
    const definition = definitions.map((each) => definedResource(each, manifest)).find(Boolean);
    const resource = (await discovery.kindsOf(apiVersion)).get(kind) ?? definition?.resource;
    if (!resource) {
      blame(['apiVersion'], await whyNotServed(discovery, manifest));
      continue;
    }
    const own = resource.isClusterWide ? undefined : metadata.namespace || namespace.name;
    const object = { ...manifest.object, metadata: { ...metadata, namespace: own } } as Draft;
    const key = keyOf(object);
    const first = located.get(key);
    if (first) blame([], `it is given twice, first at ${first.manifest.place()}`);
    else if (own && namespace.isAskedFor && own !== namespace.name && !namespace.allowed?.has(own))
      blame(['metadata', 'namespace'], `it is for namespace "${own}", and --namespace says "${namespace.name}"`);
    else located.set(key, { manifest, resource, object, definedBy: definition?.name });
  }
  return { located: [...located.values()], faults };
}

function definedResource(
  { object: definition }: Manifest,
  { object }: Manifest,
): { name: string; resource: Resource } | undefined {
  const field = (...path: string[]): unknown => valueAt(definition, ['spec', ...path]);
  const versions = field('versions');
  const serves = (version: unknown): boolean =>
    valueAt(version, ['served']) === true && `${field('group')}/${valueAt(version, ['name'])}` === object.apiVersion;
  if (field('names', 'kind') !== object.kind || !Array.isArray(versions) || !versions.some(serves)) return undefined;
  const plural = encodeURIComponent(String(field('names', 'plural')));
  return {
    name: definition.metadata.name,
    resource: { apiVersion: object.apiVersion, plural, isClusterWide: field('scope') === 'Cluster' },
  };
}

async function whyNotServed(discovery: Discovery, { object: { apiVersion, kind } }: Manifest): Promise<string> {
  const served = await discovery.versionsOf(kind, groupOf(apiVersion));
  if (served.length > 0)
    return `the cluster does not serve ${kind} as ${apiVersion}; it serves ${served.join(' and ')}`;
  const kinds = [...(await discovery.kindsOf(apiVersion)).keys()];
  return kinds.length > 0
    ? `${apiVersion} has no kind ${kind}. ${suggest(kind, kinds)}`
    : `the cluster serves no ${kind} in ${apiVersion}; if it is a custom kind, add or install its CustomResourceDefinition`;
}
