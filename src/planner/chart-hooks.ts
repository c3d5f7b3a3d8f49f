import pMap from 'p-map';
import { deletePoliciesOf, type HelmHook, type HelmRecord } from '../apply/helm-release.js';
import { isCustom, isNeverDeleted } from '../apply/order.js';
import { readChartObjects } from '../apply/revision-manifest.js';
import type { Client } from '../kube/client.js';
import { derivedName } from '../kube/marks.js';
import { isKind, keyOf, titleOf } from '../kube/objects.js';
import { needsOf } from '../kube/permissions.js';
import type { HookSpec } from '../reconcilers/app/hook.js';
import { isRun } from '../reconcilers/app/hook-run.js';
import { JOB_NEEDS } from '../reconcilers/resource/job.js';
import { Refusal } from '../refusal.js';
import type { AppHistory } from '../store/app-history.js';
import type { AppChange, ChartRevision } from './change.js';
import { AT_ONCE, check, type DesiredObject, describeDropped } from './desired-object.js';
import { invalidManifests } from './desired-state.js';
import { locate } from './locate.js';
import type { PlannedChange } from './planned-changes.js';

const RUN_NEEDS = needsOf({ Pod: ['list', 'watch'], Event: ['list', 'watch'] });
/** A Job's name must fit into a label. */
const LONGEST_NAME = 63;

interface Terms {
  client: Client;
  app: AppChange;
  chart: ChartRevision;
  history: AppHistory;
  /** The keys of the revision's other objects. */
  objects: Set<string>;
  /** The release's own. */
  key: string;
  /** Its definitions and namespaces have yet to be created, and it is planned again once they are. */
  isProvisional: boolean;
}

/** Helm's events that a release of this revision has. */
export function eventsOf({ options }: AppChange, { occasion }: ChartRevision): string[] {
  return [
    ...(options.hooks ? [`pre-${occasion}`, `post-${occasion}`] : []),
    ...(options.checkHelmTest ? ['test'] : []),
  ];
}

/** A change for each time that a hook is to run. */
export async function planHooks(terms: Terms): Promise<PlannedChange[]> {
  const { app, chart, history } = terms;
  const events = eventsOf(app, chart);
  if (events.includes('test') && hooksFor(chart.record, 'test').length === 0)
    throw new Refusal(
      'InvalidOption',
      `--check-helm-test would check nothing: ${chart.record.chart.metadata.name} has no test.`,
    );
  const own = (await Promise.all(events.map((event) => planEvent(terms, chart.record, event, false)))).flat();
  const base = own.some(({ spec }) => (spec as HookSpec).event.startsWith('post-')) && history.base?.record;
  const back = base ? ['pre-rollback', 'post-rollback'].map((event) => planEvent(terms, base, event, true)) : [];
  return [...own, ...(await Promise.all(back)).flat()];
}

/** In Helm's order: by weight, and then by name. */
function hooksFor({ hooks }: HelmRecord, event: string): HelmHook[] {
  const byName = ({ name: a = '' }: HelmHook, { name: b = '' }: HelmHook): number => Number(a > b) - Number(a < b);
  return hooks
    .filter(({ events }) => events?.includes(event))
    .sort((a, b) => (a.weight ?? 0) - (b.weight ?? 0) || byName(a, b));
}

async function planEvent(
  terms: Terms,
  record: HelmRecord,
  event: string,
  isForRollback: boolean,
): Promise<PlannedChange[]> {
  const { client, app, key, isProvisional } = terms;
  const found = hooksFor(record, event).flatMap((hook) =>
    readChartObjects(hook.manifest, hook.path).map((manifest) => ({ hook, manifest })),
  );
  const faults: string[] = [];
  const plan = async ({ hook, manifest }: (typeof found)[number], rank: number): Promise<PlannedChange[]> => {
    const { metadata } = manifest.object;
    metadata.name ||= derivedName(String(metadata.generateName).replace(/[.-]+$/, ''), `${key}${rank}`, LONGEST_NAME);
    const input = { manifests: [manifest], notes: [], faults: [] };
    const { located, faults: unserved } = await locate(client, input, { name: app.namespace, isAskedFor: false });
    const [place] = located;
    if (!isProvisional && !isForRollback) faults.push(...unserved);
    if (!place) return [];
    const { resource, object: draft } = place;
    // It would delete or overwrite the release's own object.
    if (terms.objects.has(keyOf(draft)) && !isRun(draft)) return [];
    const deletePolicies = deletePoliciesOf(hook);
    const desired: DesiredObject = {
      resource,
      wanted: draft,
      stored: draft,
      manifest,
      images: {},
      isHook: true,
      dropped: [],
    };
    if (!isForRollback) {
      // The release may have yet to write the schema of a custom kind.
      if (!isCustom(draft)) faults.push(...(await check(client, desired)));
      const isInTheWay =
        !deletePolicies.includes('before-hook-creation') &&
        !isNeverDeleted(draft) &&
        (await client.at(resource).get(draft));
      if (isInTheWay) throw hookExists(desired, event);
    }
    const spec: HookSpec = { resource, draft, event, rank, deletePolicies, ...(isForRollback && { isForRollback }) };
    const warnings = [
      ...(desired.dropped ?? []).map(describeDropped),
      ...(isNeverDeleted(draft) && hook.delete_policies?.length && !isForRollback
        ? ['deleting it could lose data, so its delete policy is not followed']
        : []),
    ];
    return [{ ...changeFor(spec), warnings: async () => warnings }];
  };
  const changes = (await pMap(found, plan, AT_ONCE)).flat();
  if (faults.length > 0) throw invalidManifests(faults);
  return changes;
}

function hookExists({ wanted }: DesiredObject, event: string): Refusal {
  const { namespace } = wanted.metadata;
  const remove = `kubectl delete ${titleOf(wanted)}${namespace ? ` -n ${namespace}` : ''}`;
  const message = `The ${event} hook ${titleOf(wanted)} exists from an earlier run, and its delete policy lacks before-hook-creation. Delete it first.`;
  return new Refusal('HookExists', message, [remove]);
}

function changeFor(spec: HookSpec): PlannedChange {
  const { resource, draft, event, isForRollback } = spec;
  const { name, namespace } = draft.metadata;
  const verbs = ['get', 'create', 'delete', ...(isKind(draft, 'Job') ? ['patch'] : [])];
  return {
    ...{ spec, address: draft, state: 'changed', templates: [], warnings: async () => [] },
    entry: {
      apiVersion: resource.apiVersion,
      kind: draft.kind,
      name,
      namespace,
      role: 'object',
      action: 'hook',
      images: {},
      memory: {},
    },
    diff: isForRollback ? [] : [`+++ ${titleOf(draft)} (${event} hook)`],
    needs: [{ resource, verbs }, ...(isRun(draft) ? RUN_NEEDS : []), ...(isKind(draft, 'Job') ? JOB_NEEDS : [])],
  };
}
