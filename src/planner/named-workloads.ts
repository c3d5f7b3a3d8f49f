import { klona } from 'klona/json';
import pMap from 'p-map';
import type { ClusterReader } from '../apply/cluster-reader.js';
import { KUBECTL_SERVER_SIDE } from '../apply/field-transfer.js';
import { helmManagerFor } from '../apply/helm-fields.js';
import { asApplied } from '../apply/last-applied.js';
import { merge } from '../apply/merge.js';
import { referencesOf } from '../kube/config-references.js';
import { hasStatus, quietly } from '../kube/errors.js';
import type { Draft, Workload } from '../kube/kinds.js';
import { LAST_APPLIED } from '../kube/marks.js';
import { annotate, isDeleted, isWorkload, keyOf, titleOf } from '../kube/objects.js';
import { valueAt } from '../manifests/manifest.js';
import { Refusal } from '../refusal.js';
import {
  AT_ONCE,
  check,
  type DesiredInput,
  type DesiredObject,
  desiredObjectFor,
  type Findings,
} from './desired-object.js';
import { adoptInto, adoptIntoChart, joinHelmReleases, warnOfNextUpgrade } from './helm.js';
import { changesByObject, setImages } from './images.js';
import type { Located } from './locate.js';

/** What the manifests and the command line's targets ask for, not yet checked. */
export async function desiredOfNamed(
  reader: ClusterReader,
  request: DesiredInput,
  findings: Findings,
): Promise<DesiredObject[]> {
  const { targets, known, images } = request;
  const { faults } = findings;
  const located = request.located.map((each) => ({ ...each, object: klona(each.object) }));
  const malformed = located.filter(({ object }) => isWorkload(object) && !isWellFormed(object));
  faults.push(...(await pMap(malformed, (each) => faultsOfMalformed(reader, each), AT_ONCE)).flat());

  const usable = located.filter((each) => !malformed.includes(each));
  const objects = usable.map(({ object }) => object);
  const isTarget = (object: Draft): boolean =>
    isWorkload(object) && targets.some((each) => keyOf(each) === keyOf(object));
  // An image may be meant for an object that was left out for its faults.
  const spread = targets.length === 0 && faults.length === 0 ? changesByObject(objects, images) : undefined;
  const chart = request.app?.chart;
  const previousOf = chart && request.history?.previousManifests();
  const fromManifest = async ({ manifest, resource, object, isOnlyCreated }: Located): Promise<DesiredObject[]> => {
    const blame = (path: string[], cause: string): void => {
      faults.push(`${manifest.place(path)}: ${titleOf(object)}: ${cause}`);
    };
    const asked = setImages(object, spread?.get(object) ?? (isTarget(object) ? images : []));
    const { applied, isOutlined } = asApplied(object);
    // A server-side apply takes over from kubectl only the values that it finds in the annotation.
    const heir = chart ? helmManagerFor(chart.record) : isOutlined ? KUBECTL_SERVER_SIDE : undefined;
    // Helm goes by its history instead.
    if (chart) annotate(applied, { [LAST_APPLIED]: undefined });
    try {
      const read = isWorkload(object) ? known.find((each) => keyOf(each) === keyOf(object)) : undefined;
      const live = read ?? (await reader.client.at(resource).get(object));
      if (isOnlyCreated)
        return live ? [] : [{ resource, wanted: applied, stored: applied, manifest, images: {}, heir }];
      if (live && isDeleted(live)) blame([], 'it is being deleted; wait until it is gone');
      if (isWorkload(object) && valueAt(object, ['spec', 'paused']) === true)
        blame(['spec', 'paused'], 'a paused Deployment starts no new pods; leave out spec.paused');
      const previous = previousOf?.(object);
      const ofChart = chart && { isOfChart: true, previous, dropped: [] };
      const wanted = live ? merge(live, applied, chart && (previous ?? {})) : applied;
      if (live && isWorkload(live)) await spareAutoscaler(reader, live, wanted, findings);
      return [
        {
          resource,
          live,
          wanted,
          stored: wanted,
          manifest,
          source: object,
          asNew: applied,
          images: asked,
          heir,
          ...ofChart,
        },
      ];
    } catch (error) {
      if (!hasStatus(error, 400, 403)) throw error;
      blame([], error.message);
      return [];
    }
  };
  const listed = new Set(objects.filter(isWorkload).map(keyOf));
  const others = targets.filter((target) => !listed.has(keyOf(target))).map(desiredObjectFor);
  for (const desired of others) desired.images = setImages(desired.wanted, images);
  const fromManifests = (await pMap(usable, fromManifest, AT_ONCE)).flat();
  if (!request.app) findings.notes.push(...joinHelmReleases(fromManifests), ...warnOfNextUpgrade(others));
  else if (others[0])
    throw new Refusal(
      'InvalidTarget',
      `${titleOf(others[0].wanted)} is not in the manifests of app "${request.app.name}".`,
    );
  else if (chart) adoptIntoChart(request.app, chart, fromManifests, request.allowGitops);
  else await adoptInto(request.app, reader.client, fromManifests);
  return [...fromManifests, ...others];
}

function isWellFormed({ spec }: Workload): boolean {
  return quietly(() => referencesOf(spec.template) && spec.template.spec.containers.length > 0) ?? false;
}

/** There is nothing to merge, but the server can say which line has slipped. */
async function faultsOfMalformed(
  { client }: ClusterReader,
  { manifest, resource, object }: Located,
): Promise<string[]> {
  const wanted = asApplied(object).applied;
  const faults = await check(client, { resource, wanted, stored: wanted, manifest, images: {}, awaitsOther: true });
  const place = manifest.place(['spec', 'template', 'spec', 'containers']);
  return faults.length > 0 ? faults : [`${place}: ${titleOf(object)}: it has no containers; check the indentation`];
}

export async function spareAutoscaler(
  reader: ClusterReader,
  live: Workload,
  wanted: Draft,
  { notes }: Findings,
): Promise<void> {
  if (!('replicas' in live.spec)) return;
  const { replicas } = live.spec;
  const spec = valueAt(wanted, ['spec']) as { replicas: unknown };
  if (spec.replicas === replicas || !(await reader.isAutoscaled(live))) return;
  // An autoscaler is off at zero replicas, so nothing would ever start the pods.
  if (replicas === 0 && !(await reader.scalesToZero(live))) return;
  const text = `an autoscaler sets its replicas, so it keeps ${replicas} and not the manifest's ${spec.replicas}`;
  notes.push({ workload: titleOf(live), text });
  spec.replicas = replicas;
}
