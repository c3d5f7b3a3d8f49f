import { LAST_APPLIED } from '../kube/marks.js';
import { type Address, addressOf, isKind, type PodTemplate, titleOf, type Workload } from '../kube/objects.js';
import { type Need, needsOf } from '../kube/rights.js';
import { formatPath, valueAt } from '../manifests/manifest.js';
import type { Entry, Summary } from '../member/member.js';
import { diffOf } from '../objects/diff.js';
import { type Edit, setFields } from '../objects/edits.js';
import { irreversibleAmong } from '../objects/irreversible.js';
import { JOB_NEEDS } from '../objects/job.js';
import type { ObjectSubject } from '../objects/member.js';
import { isCustom, isNeverDeleted, WAVES, waveOf } from '../objects/order.js';
import type { Plan } from '../plan/steps.js';
import type { Intent, Prepared } from '../workloads/driver.js';
import { drivers } from '../workloads/drivers.js';
import type { InstallSubject } from '../workloads/install.js';
import type { Surroundings } from '../workloads/surroundings.js';
import { CHANGE_CAUSE, fingerprint, imagesOf, probeWarnings } from '../workloads/template.js';
import { editsOf, isForWorkload, type Wish, type WorkloadWish } from './wish.js';

/** A member of a release that has been checked, and not begun. */
export interface Part extends Pick<Prepared, 'subject' | 'state' | 'fallback' | 'warnings'> {
  entry: Entry;
  address: Address;
  /** The workload, if it exists. */
  live?: Workload;
  summary?: Summary;
  diff: string[];
  needs: Need[];
  /** Those that it has had, and the one that it will have. */
  templates: PodTemplate[];
}

export type Terms = Omit<Intent, 'template' | 'replicas' | 'cause' | 'finalTemplate'>;

/** A workload's member moves these itself. */
const MOVED_FIELDS = new RegExp(`^spec/(template|replicas|updateStrategy)(/|$)|^metadata/annotations/${CHANGE_CAUSE}$`);

/** A workload that exists has up to two parts: its pods, and the rest of it as a plain object. */
export async function partsFor(around: Surroundings, wish: Wish, terms: Terms): Promise<Part[]> {
  if (!isForWorkload(wish)) return plainParts(around, wish);
  const { live, stored } = wish;
  if (!live) return [installPart(wish, terms.plan)];

  const edits = editsOf(wish).filter(({ path }) => !MOVED_FIELDS.test(path.join('/')));
  const before = structuredClone(live);
  setFields(before, edits, 'stored');
  // The dry run's count could be one that an autoscaler has set since the workload was read.
  const [had, wanted] = [live, wish.wanted].map((each) => valueAt(each, ['spec', 'replicas']) as number | undefined);
  const { template } = stored.spec;
  const driver = drivers[live.kind];
  const cause = stored.metadata.annotations?.[CHANGE_CAUSE];
  const prepared = await driver.prepare(around, before, {
    ...terms,
    template,
    replicas: wanted === had ? undefined : wanted,
    updateStrategy: stored.kind === 'Deployment' ? undefined : stored.spec.updateStrategy,
    cause,
    finalTemplate: wish.finalTemplate,
  });
  const pods: Part = {
    ...prepared,
    entry: { ...entryFor(live), images: newImages(wish), fingerprint: fingerprint(template), ...prepared.entry },
    address: live,
    live,
    summary: summaryOf(live, { actualWeight: prepared.state === 'changed' ? 0 : 100, ...prepared.summary }),
    diff: prepared.state === 'changed' ? diffFor(wish) : [],
    needs: needsOf(driver.rights(terms.plan)),
    templates: [...prepared.templates, template],
  };
  const changesMore = edits.some(({ path }) => path.at(-1) !== LAST_APPLIED || prepared.state === 'changed');
  const others = changesMore ? editParts(wish, edits, irreversibleAmong(edits, live)) : [];
  return [...others.map((part) => (prepared.state === 'changed' ? { ...part, diff: [] } : part)), pods];
}

async function plainParts(around: Surroundings, wish: Wish): Promise<Part[]> {
  const { live, copyOf } = wish;
  if (!live) return [objectPart(wish, [])];
  const edits = editsOf(wish);
  // A copy that exists already must still be there at the commit.
  if (edits.length === 0) return copyOf ? [objectPart(wish, [])] : [];
  const schema = isCustom(live) ? await around.schemaOf(live) : undefined;
  return editParts(wish, edits, irreversibleAmong(edits, live, schema));
}

/** What cannot be undone is a part of its own, which comes last. */
function editParts(wish: Wish, edits: Edit[], irreversible: Edit[]): Part[] {
  if (irreversible.length === 0) return [objectPart(wish, edits)];
  const rest = edits.filter((edit) => !irreversible.includes(edit));
  const hasRest = rest.some(({ path }) => path.at(-1) !== LAST_APPLIED);
  const last = hasRest ? irreversible : edits;
  const fields = irreversible.map(({ path }) => formatPath(path)).join(' and ');
  const lastPart: Part = {
    ...objectPart(wish, last),
    subject: { ...objectSubject(wish, last), wave: WAVES.late, isIrreversible: true },
    warnings: async () => [
      `a rollback might not undo the change to its ${fields}, so that is written last, at the commit`,
    ],
  };
  return hasRest ? [objectPart(wish, rest), { ...lastPart, diff: [] }] : [lastPart];
}

function objectSubject(wish: Wish, edits: Edit[]): ObjectSubject {
  const { resource, live, wanted, isLate, isDeferred, isUndoneFirst, heir } = wish;
  const address = addressOf(wanted.kind, wanted.metadata.namespace, wanted.metadata.name);
  const common = { resource, address, wave: isLate ? WAVES.late : waveOf(wanted, live !== undefined), heir };
  return live
    ? { ...common, edits, managedFields: live.metadata.managedFields, followsSchema: isDeferred }
    : { ...common, edits: [], draft: wanted, isUndoneFirst };
}

function objectPart(wish: Wish, edits: Edit[]): Part {
  const { resource, live, wanted, copyOf, heir } = wish;
  const forNew = ['get', 'create', ...(heir ? ['patch'] : []), ...(isNeverDeleted(wanted) ? [] : ['delete'])];
  const action = live ? 'update' : 'create';
  return {
    subject: objectSubject(wish, edits),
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
    diff: diffFor(wish),
    needs: [
      { resource, verbs: live ? ['get', 'patch'] : forNew },
      ...(!live && isKind(wanted, 'Job') ? JOB_NEEDS : []),
    ],
    templates: [],
    warnings: async () => [],
  };
}

function installPart(wish: WorkloadWish, plan: Plan): Part {
  const { stored } = wish;
  const { template } = stored.spec;
  const part = objectPart(wish, []);
  const subject: InstallSubject = {
    object: objectSubject(wish, []),
    wanted: stored,
    finalTemplate: wish.finalTemplate,
  };
  return {
    ...part,
    subject,
    entry: { ...entryFor(stored), role: 'install', images: imagesOf(template), memory: {} },
    summary: summaryOf(stored, { revision: null, replicas: 0, readyPods: 0, actualWeight: 0 }),
    needs: [...part.needs, ...needsOf(drivers[stored.kind].rights(plan.filter(({ kind }) => kind === 'commit')))],
    templates: [template],
    warnings: async () => probeWarnings(template),
  };
}

function entryFor({ kind, metadata: { name, namespace } }: Address): Pick<Entry, 'kind' | 'name' | 'namespace'> {
  return { kind, name, namespace };
}

function summaryOf(
  workload: Workload,
  facts: Pick<Summary, 'revision' | 'replicas' | 'readyPods' | 'actualWeight'>,
): Summary {
  const { name, namespace } = workload.metadata;
  return {
    kind: workload.kind,
    name,
    namespace,
    previousRevision: facts.revision,
    previewService: null,
    stoppingPods: [],
    ...facts,
  };
}

/** Those that were asked for, and those that change. */
function newImages({ live, stored, images }: WorkloadWish): Record<string, string> {
  const running = live ? imagesOf(live.spec.template) : {};
  const changed = Object.entries(imagesOf(stored.spec.template)).filter(([name, image]) => running[name] !== image);
  return { ...Object.fromEntries(changed), ...images };
}

function diffFor({ live, stored }: Wish): string[] {
  const title = titleOf(stored);
  if (!live) return [`+++ ${title} (new)`];
  const hunks = diffOf(live, stored, isKind(live, 'Secret'));
  return [`--- ${title} (live)`, `+++ ${title} (wanted)`, ...hunks];
}
