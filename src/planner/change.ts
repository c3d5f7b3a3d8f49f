import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import stringify from 'safe-stable-stringify';
import type { HelmRecord } from '../apply/helm-release.js';
import type { Workload } from '../kube/kinds.js';
import { nameOf, titleOf } from '../kube/objects.js';
import { imagesOf } from '../kube/pod-template.js';
import type { Chart } from '../manifests/charts/chart.js';
import type { RevisionOptions } from '../manifests/charts/options.js';
import { assignImages, type ImageChange } from '../manifests/image.js';
import type { Manifest } from '../manifests/manifest.js';
import type { App } from '../model/app.js';
import type { ReleaseRecord } from '../store/record.js';
import type { Input, Located } from './locate.js';

/** What a release is to change. */
export interface Change {
  images: ImageChange[];
  /** What `-f` names. */
  input?: Input;
  /** What `--chart` names. */
  chart?: Chart;
  /** The objects of either, once each object's place in the cluster is known. */
  manifests?: { located: Located[]; faults: string[] };
  /** Without a revision, it goes to the last one that worked. */
  undo?: { revision?: number };
  restart?: boolean;
  /** The name of the user's own second Deployment. */
  second?: string;
  app?: AppChange;
  /** Plain objects are waited for too. */
  waits?: boolean;
}

/** The release becomes the app's next revision. Without `input`, it starts from the manifests of an earlier one. */
export interface AppChange extends App {
  prunes: boolean;
  mayPruneAll: boolean;
  /** The number of that earlier revision. */
  from?: number;
  options: RevisionOptions;
  /** Set once it is known that the revision is one of a chart. */
  chart?: ChartRevision;
}

export interface ChartRevision {
  record: HelmRecord;
  occasion: 'install' | 'upgrade' | 'rollback';
  /** The newest revision when it was rendered, or 0. */
  after: number;
  /** Definitions and a namespace that are created if they are missing, and are no part of the release. */
  prerequisites: Manifest[];
  mayTakeOwnership: boolean;
  /** Of the chart and its values. Two renderings of these may differ. */
  digest?: string;
  /** Helm's own. */
  warnings: string[];
}

export function isEmpty(change: Change): boolean {
  return change.images.length === 0 && digestOf(change) === undefined;
}

/** Tells a retried job from another change. Images alone need none, since the record lists them. */
export function digestOf({ images, manifests, undo, restart, second, app }: Change): string | undefined {
  if (!manifests && !undo && !restart && second === undefined) return undefined;
  const objects = app?.chart?.digest ?? manifests?.located.map(({ object }) => stringify(object)).sort();
  const ofApp = app ? [app.name, app.prunes, ...(app.chart ? [app.options.hooks, app.options.checkHelmTest] : [])] : [];
  return createHash('sha256')
    .update(stringify([images, objects, undo, restart, second, ...ofApp]))
    .digest('base64');
}

export async function isSameChange(change: Change, workloads: Workload[], record: ReleaseRecord): Promise<boolean> {
  if (isEmpty(change)) return true;
  const contents = await record.loadContents();
  // Without its Secrets it has either not begun, or can only be aborted. Going on says which.
  if (!contents && digestOf(change)) return true;
  if (digestOf(change) ?? contents?.change) return digestOf(change) === contents?.change;
  return workloads.every((workload) => {
    const { template } = workload.spec;
    const images = assignImages(change.images, template.spec, titleOf(workload));
    const entry = record.state.members.find(
      ({ kind, name, role }) => !role && kind === workload.kind && name === nameOf(workload),
    );
    // A workload that had the images already was left out of the release.
    const isThere = Object.entries(images).every(([name, image]) => imagesOf(template)[name] === image);
    return entry ? isDeepStrictEqual(entry.images, images) : isThere;
  });
}

/** The change cause of a release without `--message`. `images` are those that were asked for, by container. */
export function describeChange(
  { input, manifests, restart, second, app, undo }: Change,
  strategy: string,
  images: Record<string, string>,
): string {
  if (restart) return 'rollout restart';
  if (app && undo) return `rollout undo --to-revision ${app.from}`;
  const chart = app?.chart?.record.chart.metadata;
  if (chart) return `rollout ${strategy} --chart ${chart.name} --chart-version ${chart.version}`;
  const flags = Object.entries(images).map((pair) => `--image ${pair.join('=')}`);
  const pairing = second === undefined ? [] : [`--with ${second}`];
  const source = manifests && !app?.from ? [input?.isKustomized ? '-k' : '-f'] : [];
  return ['rollout', strategy, ...pairing, ...source, ...flags].join(' ');
}
