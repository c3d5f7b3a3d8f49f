import { klona } from 'klona/json';
import type { ClusterReader } from '../apply/cluster-reader.js';
import { diffOf, hiddenIn } from '../apply/diff.js';
import { type Edit, setFields } from '../apply/edits.js';
import { irreversibleAmong } from '../apply/irreversible.js';
import { isCustom, isNeverDeleted, waveOf } from '../apply/order.js';
import type { Address, PodTemplate, Workload } from '../kube/kinds.js';
import { LAST_APPLIED } from '../kube/marks.js';
import { addressOf, isKind, titleOf } from '../kube/objects.js';
import type { Need } from '../kube/permissions.js';
import { CHANGE_CAUSE, fingerprint, imagesOf, probeWarnings } from '../kube/pod-template.js';
import { formatPath, valueAt } from '../manifests/manifest.js';
import { type RecordEntry, type Summary, WAVES } from '../model/reconciler.js';
import type { Plan } from '../model/steps.js';
import { drivers } from '../reconcilers/registry.js';
import { JOB_NEEDS } from '../reconcilers/resource/job.js';
import { needsToAwait } from '../reconcilers/resource/readiness.js';
import type { ResourceSpec } from '../reconcilers/resource/reconciler.js';
import type { Intent, Prepared } from '../reconcilers/workload/driver.js';
import type { InstallSpec } from '../reconcilers/workload/install.js';
import { summaryOf } from '../reconcilers/workload/status.js';
import { type DesiredObject, type DesiredWorkload, editsOf, isForWorkload } from './desired-object.js';
import { isAwaitedRun, isOnlyAdopted, isSettled } from './waits.js';

/** What a release is to do to one object. It has been checked, and not begun. */
export interface PlannedChange extends Pick<Prepared, 'spec' | 'state' | 'fallback' | 'warnings'> {
  entry: RecordEntry;
  address: Address;
  /** The workload, if it exists. */
  live?: Workload;
  summary?: Summary;
  diff: string[];
  needs: Need[];
  /** Those that it has had, and the one that it will have. */
  templates: PodTemplate[];
  /** It is made only together with some other change. */
  isRerun?: boolean;
}

export type Terms = Omit<Intent, 'template' | 'replicas' | 'cause' | 'finalTemplate'>;

/** A workload's reconciler moves these itself. */
const MOVED_FIELDS = new RegExp(`^spec/(template|replicas|updateStrategy)(/|$)|^metadata/annotations/${CHANGE_CAUSE}$`);

/** A workload that exists has up to two parts: its pods, and the rest of it as a plain object. */
export async function planChanges(
  reader: ClusterReader,
  desired: DesiredObject,
  terms: Terms,
): Promise<PlannedChange[]> {
  if (!isForWorkload(desired)) return planPlainChanges(reader, desired);
  const { live, stored } = desired;
  if (!live) return [planInstall(desired, terms.plan)];

  const edits = editsOf(desired).filter(({ path }) => !MOVED_FIELDS.test(path.join('/')));
  const before = klona(live);
  setFields(before, edits, 'stored');
  // The dry run's count could be one that an autoscaler has set since the workload was read.
  const [had, wanted] = [live, desired.wanted].map((each) => valueAt(each, ['spec', 'replicas']) as number | undefined);
  const { template } = stored.spec;
  const driver = drivers[live.kind];
  const cause = stored.metadata.annotations?.[CHANGE_CAUSE];
  const prepared = await driver.prepare(reader, before, {
    ...terms,
    template,
    replicas: wanted === had ? undefined : wanted,
    updateStrategy: 'updateStrategy' in stored.spec ? stored.spec.updateStrategy : undefined,
    cause,
    finalTemplate: desired.finalTemplate,
  });
  const found = summaryOf(live, [], { replicas: 0, actualWeight: prepared.state === 'changed' ? 0 : 100 });
  const pods: PlannedChange = {
    ...prepared,
    entry: { ...entryFor(live), images: newImages(desired), fingerprint: fingerprint(template), ...prepared.entry },
    address: live,
    live,
    summary: { ...found, previousRevision: prepared.summary.revision, ...prepared.summary },
    diff: prepared.state === 'changed' ? diffFor(desired) : [],
    needs: driver.needs(terms.plan),
    templates: [...prepared.templates, template],
  };
  const changesMore = edits.some(({ path }) => path.at(-1) !== LAST_APPLIED || prepared.state === 'changed');
  const others = changesMore ? editParts(desired, edits, irreversibleAmong(edits, live)) : [];
  return [...(prepared.state === 'changed' ? others.map(besidePods) : others), pods];
}

/** The part of the pods shows the whole diff, and returns all fields, unless this part needs them after it. */
function besidePods(planned: PlannedChange): PlannedChange {
  const spec = planned.spec as ResourceSpec;
  return { ...planned, diff: [], spec: { ...spec, returnsFieldsLater: spec.wave <= WAVES.workloads && !spec.heir } };
}

async function planPlainChanges(reader: ClusterReader, desired: DesiredObject): Promise<PlannedChange[]> {
  const { live, copyOf } = desired;
  if (!live) return [planObjectChange(desired, [])];
  const edits = editsOf(desired);
  // A copy that exists already must still be there at the commit.
  if (edits.length === 0 && copyOf) return [planObjectChange(desired, [])];
  if (edits.length === 0) return desired.wait && !isSettled(live, desired.wait) ? [planWait(desired)] : [];
  if (isOnlyAdopted(desired)) desired.wait = undefined;
  const schema = isCustom(live) ? await reader.schemaOf(live) : undefined;
  return editParts(desired, edits, irreversibleAmong(edits, live, schema));
}

function planWait(desired: DesiredObject): PlannedChange {
  const { entry, ...planned } = planObjectChange(desired, []);
  return { ...planned, entry: { ...entry, action: 'wait' }, state: 'unsettled', diff: [] };
}

/** What cannot be undone is a part of its own, which comes last. */
function editParts(desired: DesiredObject, edits: Edit[], irreversible: Edit[]): PlannedChange[] {
  if (irreversible.length === 0) return [planObjectChange(desired, edits)];
  const rest = edits.filter((edit) => !irreversible.includes(edit));
  const hasRest = rest.some(({ path }) => path.at(-1) !== LAST_APPLIED);
  const last = hasRest ? irreversible : edits;
  const fields = irreversible.map(({ path }) => formatPath(path)).join(' and ');
  const lastPart: PlannedChange = {
    ...planObjectChange(desired, last),
    spec: { ...resourceSpec(desired, last), wave: WAVES.late, isIrreversible: true, wait: undefined },
    warnings: async () => [
      `a rollback might not undo the change to its ${fields}, so that is written last, at the commit`,
    ],
  };
  return hasRest ? [planObjectChange(desired, rest), { ...lastPart, diff: [] }] : [lastPart];
}

function resourceSpec(desired: DesiredObject, edits: Edit[]): ResourceSpec {
  const { resource, live, wanted, isLate, isDeferred, isUndoneFirst, heir, wait, replaces } = desired;
  const address = addressOf(wanted.kind, wanted.metadata.namespace, wanted.metadata.name);
  const common = {
    resource,
    address,
    wave: isLate ? WAVES.late : (desired.wave ?? waveOf(wanted, live !== undefined)),
    heir: live && desired.isOfChart ? undefined : heir,
    wait,
  };
  return live
    ? { ...common, edits, managedFields: live.metadata.managedFields, followsSchema: isDeferred }
    : { ...common, edits: [], draft: wanted, isUndoneFirst, replaces };
}

function planObjectChange(desired: DesiredObject, edits: Edit[]): PlannedChange {
  const { resource, live, wanted, copyOf, heir, wait, isRerun } = desired;
  const forNew = ['get', 'create', ...(heir ? ['patch'] : []), ...(isNeverDeleted(wanted) ? [] : ['delete'])];
  const action = live ? 'update' : 'create';
  return {
    spec: resourceSpec(desired, edits),
    entry: {
      ...entryFor(wanted),
      apiVersion: resource.apiVersion,
      role: 'object',
      action,
      copyOf,
      images: {},
      memory: {},
    },
    state: 'changed',
    address: wanted,
    diff: diffFor(desired),
    needs: [
      { resource, verbs: live ? ['get', 'patch'] : forNew },
      ...(!live && isKind(wanted, 'Job') ? JOB_NEEDS : []),
      ...(wait ? needsToAwait(resource, wanted) : []),
    ],
    templates: isAwaitedRun(desired) ? [valueAt(wanted, ['spec', 'template']) as PodTemplate] : [],
    isRerun,
    warnings: async () => [],
  };
}

function planInstall(desired: DesiredWorkload, plan: Plan): PlannedChange {
  const { stored } = desired;
  const { template } = stored.spec;
  const planned = planObjectChange(desired, []);
  const spec: InstallSpec = {
    object: resourceSpec(desired, []),
    wanted: stored,
    finalTemplate: desired.finalTemplate,
  };
  return {
    ...planned,
    spec,
    entry: { ...entryFor(stored), role: 'install', images: imagesOf(template), memory: {} },
    summary: summaryOf(stored, [], { replicas: 0, actualWeight: 0 }),
    needs: [...planned.needs, ...drivers[stored.kind].needs(plan.filter(({ kind }) => kind === 'commit'))],
    templates: [template],
    warnings: async () => probeWarnings(template),
  };
}

function entryFor({ kind, metadata: { name, namespace } }: Address): Pick<RecordEntry, 'kind' | 'name' | 'namespace'> {
  return { kind, name, namespace };
}

/** Those that were asked for, and those that change. */
function newImages({ live, stored, images }: DesiredWorkload): Record<string, string> {
  const running = live ? imagesOf(live.spec.template) : {};
  const changed = Object.entries(imagesOf(stored.spec.template)).filter(([name, image]) => running[name] !== image);
  return { ...Object.fromEntries(changed), ...images };
}

function diffFor({ live, stored, replaces, isOfChart }: DesiredObject): string[] {
  const title = titleOf(stored);
  if (!live) return [`+++ ${title} (${replaces ? 'replaced' : 'new'})`];
  const hunks = diffOf(live, stored, hiddenIn(live, isOfChart));
  return [`--- ${title} (live)`, `+++ ${title} (wanted)`, ...hunks];
}
