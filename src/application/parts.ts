import { LAST_APPLIED } from '../kube/marks.js';
import { type Address, addressOf, isKind, type PodTemplate, titleOf, type Workload } from '../kube/objects.js';
import { type Need, needsOf } from '../kube/rights.js';
import { valueAt } from '../manifests/manifest.js';
import type { Entry, Summary } from '../member/member.js';
import { diffOf } from '../objects/diff.js';
import { type Edit, setFields } from '../objects/edits.js';
import type { ObjectSubject } from '../objects/member.js';
import { isNeverDeleted, WAVES, waveOf } from '../objects/order.js';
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
  if (!isForWorkload(wish)) return wish.live && editsOf(wish).length === 0 ? [] : [objectPart(wish, editsOf(wish))];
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
  return changesMore
    ? [{ ...objectPart(wish, edits), ...(prepared.state === 'changed' && { diff: [] }) }, pods]
    : [pods];
}

function objectSubject(
  { resource, live, wanted, isLate, isDeferred, isUndoneFirst }: Wish,
  edits: Edit[],
): ObjectSubject {
  const address = addressOf(wanted.kind, wanted.metadata.namespace, wanted.metadata.name);
  const wave = isLate ? WAVES.late : waveOf(wanted, live !== undefined);
  return live
    ? { resource, address, wave, edits, managedFields: live.metadata.managedFields, followsSchema: isDeferred }
    : { resource, address, wave, edits: [], draft: wanted, isUndoneFirst };
}

function objectPart(wish: Wish, edits: Edit[]): Part {
  const { resource, live, wanted, copyOf } = wish;
  const verbs = live ? ['get', 'patch'] : ['get', 'create', ...(isNeverDeleted(wanted) ? [] : ['delete'])];
  return {
    subject: objectSubject(wish, edits),
    entry: { ...entryFor(wanted), role: 'object', action: live ? 'update' : 'create', copyOf, images: {}, memory: {} },
    state: 'changed',
    address: wanted,
    diff: diffFor(wish),
    needs: [{ resource, verbs }],
    templates: [],
    warnings: async () => [],
  };
}

function installPart(wish: WorkloadWish, plan: Plan): Part {
  const { stored } = wish;
  const { template } = stored.spec;
  const part = objectPart(wish, []);
  const subject: InstallSubject = { object: objectSubject(wish, []), wanted: stored };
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
