import jsonPatch from 'fast-json-patch';
import { klona } from 'klona/json';
import { type Edit, editsBetween } from '../apply/edits.js';
import type { NextFieldManager } from '../apply/field-transfer.js';
import { typeOf, waveOf } from '../apply/order.js';
import type { Client } from '../kube/client.js';
import { hasStatus } from '../kube/errors.js';
import {
  type AnyObject,
  type Draft,
  type PodTemplate,
  RESOURCES,
  type Resource,
  type Workload,
} from '../kube/kinds.js';
import { KUBECTL_MANAGER, LAST_APPLIED } from '../kube/marks.js';
import { isWorkload, titleOf } from '../kube/objects.js';
import type { ImageChange } from '../manifests/image.js';
import { isMap, type Manifest, valueAt } from '../manifests/manifest.js';
import { explainRejection } from '../manifests/rejection.js';
import { WAVES } from '../model/reconciler.js';
import type { ResourceSpec } from '../reconcilers/resource/reconciler.js';
import { Refusal } from '../refusal.js';
import type { AppHistory } from '../store/app-history.js';
import type { AppChange } from './change.js';
import type { Located } from './locate.js';

export const AT_ONCE = { concurrency: 12 };

/** What the user asks of the cluster. */
export interface DesiredInput {
  located: Located[];
  /** Those that were found in the manifests so far. */
  faults: string[];
  /** The workloads that were named. Images go to these, or else to the manifests. */
  targets: Workload[];
  /** Workloads that have just been read, and need no reading again. */
  known: Workload[];
  images: ImageChange[];
  /** An earlier template to return to. */
  earlier?(workload: Workload): Promise<{ template: PodTemplate; cause: string | null }>;
  restart: boolean;
  keepsVersionsApart: boolean;
  allowGitops: boolean;
  app?: AppChange;
  history?: AppHistory;
  /** Plain objects are waited for too. */
  waits?: boolean;
  message?: string;
  defaultCause(images: Record<string, string>): string;
}

export interface Findings {
  faults: string[];
  notes: { workload: string; text: string }[];
}

/** What a release wants one object to be. */
export interface DesiredObject {
  resource: Resource;
  live?: AnyObject;
  wanted: Draft;
  /** What the server made of it in a dry run. Until then, or if it cannot be checked yet, the same as `wanted`. */
  stored: Draft;
  manifest?: Manifest;
  /** The manifest with its new images. */
  source?: Draft;
  /** What would be created if it did not exist. */
  asNew?: Draft;
  /** The uid of the Job of the same name that is deleted for it. */
  replaces?: string;
  /** A hook that has run as it is, and so runs again only with some other change. */
  isRerun?: boolean;
  /** In place of its kind's. */
  wave?: number;
  wait?: ResourceSpec['wait'];
  /** It cannot be checked until the release has written its definition. */
  isDeferred?: boolean;
  /** It needs a namespace or a role that the release has yet to create. The server misses those only after it has read the fields. */
  awaitsOther?: boolean;
  /** The images that were asked for, by container. */
  images: Record<string, string>;
  /** Written at the commit, whatever its kind. */
  isLate?: boolean;
  /** The name of the ConfigMap or Secret that this is a copy of. */
  copyOf?: string;
  /** The pod template after the commit, if until then it names copies of configuration. */
  finalTemplate?: PodTemplate;
  /** It is created, and the old pods would read it as optional, so a rollback deletes it before they start. */
  isUndoneFirst?: boolean;
  /** The field manager that is to own what is written in kubectl's name. */
  heir?: NextFieldManager;
  isOfChart?: boolean;
  /** Its manifest in the chart's last revision. */
  previous?: Draft;
  /** If set, the fields that the server does not know are left out, as Helm 3 has it, and listed here. */
  dropped?: string[];
  /** An earlier run may have its name, and an earlier hook may bring what it needs. So only its fields are checked. */
  isHook?: boolean;
}

export interface DesiredWorkload extends DesiredObject {
  live?: Workload;
  wanted: Workload;
  stored: Workload;
}

export function isForWorkload(desired: DesiredObject): desired is DesiredWorkload {
  return isWorkload(desired.wanted);
}

/** The workload as it is, for the release to change. */
export function desiredObjectFor(live: Workload): DesiredWorkload {
  const wanted = klona(live);
  return { resource: RESOURCES[live.kind], live, wanted, stored: wanted, images: {} };
}

/** A namespace or CustomResourceDefinition that does not exist yet. */
export function isPrerequisite({ live, wanted }: DesiredObject): boolean {
  return !live && waveOf(wanted, false) === WAVES.prerequisite;
}

/** When it is written. */
export function waveFor(desired: DesiredObject): number {
  if (isWorkload(desired.wanted)) return WAVES.workloads;
  return desired.isLate ? WAVES.late : (desired.wave ?? waveOf(desired.wanted, desired.live !== undefined));
}

/** The fields that it changes. A manifest that only reads differently from the last one changes none. */
export function editsOf({ live, wanted, stored }: DesiredObject): Edit[] {
  const edits = editsBetween(live, wanted, stored);
  return edits.some(({ path }) => path.at(-1) !== LAST_APPLIED) ? edits : [];
}

/**
 * A strict dry run of the real write, so that defaults and webhooks are in `stored`, and refusals come first.
 * Returns the manifest's faults.
 */
export async function check(anyClient: Client, desired: DesiredObject): Promise<string[]> {
  const { live, wanted, manifest } = desired;
  const client = anyClient.at(desired.resource);
  const operations = live ? jsonPatch.compare(live, wanted) : [];
  if (desired.isDeferred || (live && editsOf({ ...desired, stored: wanted }).length === 0)) return [];
  try {
    desired.stored = live
      ? await client.patch(live, operations, { dryRun: true })
      : await client.create<string>(wanted, { dryRun: true, manager: KUBECTL_MANAGER });
  } catch (error) {
    // The name is the last thing that the server looks at.
    if (desired.replaces && hasStatus(error, 409)) return [];
    if (desired.isHook && hasStatus(error, 403, 404, 409)) return [];
    if (!hasStatus(error, 400, 403, 404, 405, 413, 422)) throw error;
    if (dropUnknownFields(desired, error.message)) return check(anyClient, desired);
    if (desired.awaitsOther && error.status === 404) return [];
    if (!manifest)
      throw new Refusal('Rejected', `The cluster rejects this change to ${titleOf(wanted)}: ${error.message}`);
    return live && isJob(wanted) && /immutable/.test(error.message)
      ? [jobFault(manifest)]
      : explainRejection(manifest, error.message);
  }
  const changesJob = live && isJob(wanted) && editsOf(desired).some(({ path }) => path[0] === 'spec');
  return manifest && changesJob ? [jobFault(manifest)] : [];
}

/** Whether any was found and dropped. The server names each as in `spec.ports[0].name`. */
function dropUnknownFields({ wanted, asNew, source, dropped }: DesiredObject, message: string): boolean {
  const fields = dropped ? [...message.matchAll(/unknown field \\?"([^"\\]+)/g)].map(([, field = '']) => field) : [];
  const drop = (object: unknown, field: string): boolean => {
    const path = field.split(/[.[\]]+/);
    const [parent, key = ''] = [valueAt(object, path.slice(0, -1)), path.at(-1)];
    return isMap(parent) && Object.hasOwn(parent, key) && delete parent[key];
  };
  const found = fields.filter((field) => [wanted, asNew, source].map((object) => drop(object, field))[0]);
  dropped?.push(...found);
  return found.length > 0;
}

export function describeDropped(field: string): string {
  return `the cluster knows no field ${field}, so it is left out`;
}

function isJob(object: Draft): boolean {
  return typeOf(object) === 'batch/Job';
}

function jobFault(manifest: Manifest): string {
  return `${manifest.place()}: job/${manifest.object.metadata.name}: a Job is immutable, and this one differs from the one in the cluster; give it a new name, or pass --wait to replace that one`;
}
