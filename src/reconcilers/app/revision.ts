import { z } from 'zod';
import { giveFieldsToHelm } from '../../apply/helm-fields.js';
import {
  helmStatusOf,
  isPendingForRollout,
  pendingSecret,
  revisionSelector,
  setHelmStatus,
  storedObjects,
  versionOf,
  withLastRun,
} from '../../apply/helm-release.js';
import { type ConfigMap, type ManagedFields, RESOURCES, type Secret } from '../../kube/kinds.js';
import { keyOf, referenceTo, titleOf } from '../../kube/objects.js';
import { create, edit, remove, type Write } from '../../kube/writes.js';
import { MOST_REVISIONS } from '../../manifests/charts/options.js';
import { valueAt } from '../../manifests/manifest.js';
import { addressOfApp, type RolledBack, rolledBackAddress, rolledBackData, rolledBackIn } from '../../model/app.js';
import { fail, ReconcileContext } from '../../model/reconcile-context.js';
import {
  type Ending,
  type Failed,
  type Goal,
  type Memory,
  type Observed,
  type Obstacle,
  type Progress,
  type Reconciler,
  type ReconcilerType,
  type ReleaseFacts,
  type Report,
  WAVES,
} from '../../model/reconciler.js';
import { addressSchema, opaque, resourceSchema, stringMap } from '../../model/stored.js';

const chartSchema = z.object({
  record: opaque<Record<string, unknown>>(),
  occasion: z.enum(['install', 'upgrade', 'rollback']),
  /** Those whose hooks run. */
  events: z.array(z.string()),
  labels: stringMap,
  secrets: z.array(z.string()),
  /** The entries of `managedFields` that Helm gets once the release has succeeded. */
  fields: z.array(z.object({ resource: resourceSchema, address: addressSchema, entry: opaque<ManagedFields>() })),
});
export type ChartSpec = z.infer<typeof chartSchema>;

const specSchema = storedObjects.extend({
  name: z.string(),
  namespace: z.string(),
  version: z.int(),
  cause: z.string(),
  firstDeployed: z.string().optional(),
  /** Those that the release brings, for the history if it is rolled back. */
  images: stringMap,
  /** What the manifests have dropped and pruning spares, each with the reason. */
  spared: z.array(z.object({ title: z.string(), why: z.string() })),
  chart: chartSchema.optional(),
  /** What Helm's history says of it once it is deployed, if that is not the cause. */
  description: z.string().optional(),
  /** How many revisions stay, or 0 for all. */
  historyMax: z.int().optional(),
  /** The revision that Helm has left pending, and that is marked as failed. */
  takesOver: z.int().optional(),
});
export type RevisionSpec = z.infer<typeof specSchema>;

const savedSchema = z.object({ uid: z.string().optional() });
type RevisionMemory = Memory<z.infer<typeof savedSchema>>;

export const revisions: ReconcilerType<RevisionSpec> = {
  stored: { spec: specSchema, saved: savedSchema },
  reconciler: (spec, release) => new RevisionReconciler(spec, release),
  watchSpecs: (specs, namespace) =>
    specs.flatMap((spec) => [
      { kind: 'Secret', namespace, labels: revisionSelector(spec.name) },
      { resource: RESOURCES.ConfigMap, address: rolledBackAddress(spec) },
      ...(spec.chart?.fields.map(({ resource, address }) => ({ resource, address })) ?? []),
    ]),
  movesBy: () => 'apply',
  forecast: () => [],
  secrets: ({ chart }) => chart?.secrets ?? [],
};

/**
 * An app's next revision in Helm's history. It is pending from before the first change, deployed once the release has
 * succeeded, and deleted by a rollback. While pending it is owned by the release's record, so it never outlives that.
 */
class RevisionReconciler implements Reconciler<RevisionMemory> {
  readonly title: string;
  readonly namespace: string;

  constructor(
    private readonly spec: RevisionSpec,
    private readonly release: ReleaseFacts,
  ) {
    this.title = titleOf(addressOfApp(spec));
    this.namespace = spec.namespace;
  }

  wave({ kind }: Goal): number {
    return kind === 'restore' ? WAVES.pruning : WAVES.revision;
  }

  reconcile(goal: Goal, observed: Observed, { saved }: RevisionMemory, now: number): Progress<RevisionMemory> {
    const ctx = new ReconcileContext(now, {});
    const ours = this.ours(observed, saved.uid);
    const obstacle =
      goal.kind === 'restore'
        ? (ctx.write('removing its revision', ours ? [remove(ours)] : []) ??
          this.noteRollback(goal.ending, observed, ctx))
        : (this.conflict(observed, saved.uid) ?? ctx.write('recording its revision', ours ? [] : this.begin(observed)));
    const memory = { saved: { uid: saved.uid ?? ours?.metadata.uid }, stopwatches: {} };
    return {
      obstacle: obstacle?.state === 'waiting' ? { ...obstacle, routine: true } : obstacle,
      writes: ctx.writes,
      notices: [],
      memory,
    };
  }

  finalize(observed: Observed, memory: RevisionMemory, now: number): Progress<RevisionMemory> {
    const ctx = new ReconcileContext(now, {});
    const { cause, description, historyMax = MOST_REVISIONS } = this.spec;
    const all = this.history(observed);
    const ours = this.ours(observed, memory.saved.uid);
    const deploy = (secret: Secret): void => {
      setHelmStatus(secret, 'deployed', description ?? cause);
      delete secret.metadata.ownerReferences;
    };
    const isDeployed = (secret: Secret): boolean => helmStatusOf(secret) === 'deployed';
    const [tooOld, kept] = [all.slice(0, -historyMax), all.slice(-historyMax, -1)];
    const superseding = (): Write[] =>
      kept.filter(isDeployed).flatMap((secret) => edit(secret, (draft) => setHelmStatus(draft, 'superseded')));
    const obstacle =
      this.conflict(observed, memory.saved.uid) ??
      ctx.optionally(() => ctx.write('giving its fields to Helm', this.fieldTransfers(observed))) ??
      ctx.write('recording its revision', ours && !isDeployed(ours) ? edit(ours, deploy) : []) ??
      ctx.write('recording its revision', [...superseding(), ...tooOld.map(remove), ...this.adoptRollbacks(observed)]);
    return {
      obstacle: obstacle?.state === 'waiting' ? { ...obstacle, routine: true } : obstacle,
      writes: ctx.writes,
      notices: [],
      memory,
    };
  }

  report(): Report {
    const { name, namespace, version, spared, chart } = this.spec;
    const notes = valueAt(chart?.record, ['info', 'notes']) as string | undefined;
    return { app: { name, namespace, revision: version }, spared, notes };
  }

  /** A `helm rollback` that has failed has changed some objects at most, and what is left of ours is ours to undo. */
  isOverruled(observed: Observed, { saved }: RevisionMemory): boolean {
    return this.newer(observed, saved.uid).some((each) => helmStatusOf(each) !== 'failed');
  }

  private fieldTransfers({ read, rejections }: Observed): Write[] {
    return (this.spec.chart?.fields ?? []).flatMap(({ resource, address, entry }) => {
      const live = rejections?.[keyOf(address)] ? undefined : read?.get(keyOf(address));
      return live ? giveFieldsToHelm(live, entry).map((write) => ({ ...write, resource })) : [];
    });
  }

  /** The oldest first. */
  private history({ Secret = [] }: Observed): Secret[] {
    return Secret.filter(({ metadata: { labels } }) => labels?.owner === 'helm' && labels.name === this.spec.name).sort(
      (a, b) => versionOf(a) - versionOf(b),
    );
  }

  private ours(observed: Observed, uid: string | undefined): Secret | undefined {
    return this.history(observed).find(
      ({ metadata }) => metadata.uid === uid || metadata.ownerReferences?.[0]?.uid === this.release.record.uid,
    );
  }

  private newer(observed: Observed, uid: string | undefined): Secret[] {
    const ours = this.ours(observed, uid);
    return this.history(observed).filter(
      (each) => each !== ours && versionOf(each) >= this.spec.version && !isPendingForRollout(each),
    );
  }

  /** A pending revision does not hold `helm rollback` off. */
  private conflict(observed: Observed, uid: string | undefined): Failed | undefined {
    const ours = this.ours(observed, uid);
    const newer = this.newer(observed, uid).at(-1);
    // A release that pauses before its first change has no revision yet, and so holds nothing off.
    const hasBase =
      this.spec.version === 1 || this.history(observed).some((each) => versionOf(each) < this.spec.version);
    if (!newer && (ours || (!uid && hasBase))) return undefined;
    const what = newer ? `made revision ${versionOf(newer)}` : 'deleted its revisions';
    const hint = `See \`helm history ${this.spec.name} -n ${this.namespace}\`, and release again.`;
    return fail({ reason: 'ChangedByOthers', message: `someone else ${what} during the release`, hint });
  }

  /** This run holds the app's lock, so another release's pending revision has lost its record. */
  private begin(observed: Observed): Write[] {
    const orphans = this.history(observed).filter(isPendingForRollout);
    if (orphans.length > 0) return orphans.map(remove);
    const { takesOver, chart, hooks } = this.spec;
    const { id, startedAt } = this.release;
    const stuck = this.history(observed).find((each) => versionOf(each) === takesOver);
    if (stuck && helmStatusOf(stuck).startsWith('pending'))
      return edit(stuck, (draft) => setHelmStatus(draft, 'failed', `Left pending, and taken over by release ${id}`));
    // The revision stays only if they all succeed.
    const withRuns = hooks.map((hook) =>
      hook.events?.some((event) => chart?.events.includes(event)) ? withLastRun(hook, startedAt) : hook,
    );
    const secret = pendingSecret({ ...this.spec, hooks: withRuns }, this.release);
    secret.metadata.ownerReferences = [this.release.record];
    return [create(secret)];
  }

  /** The revisions own the list, so it goes with the last of them. A refusal to write it does not hold a rollback up. */
  private noteRollback(
    outcome: Exclude<Ending, 'succeeded'>,
    observed: Observed,
    ctx: ReconcileContext,
  ): Obstacle | undefined {
    const { cause, images, version } = this.spec;
    const { id, key, startedAt } = this.release;
    const address = rolledBackAddress(this.spec);
    const list = observed.read?.get(keyOf(address)) as ConfigMap | undefined;
    const earlier = rolledBackIn(list);
    if (earlier.some((each) => each.key === key) || observed.rejections?.[keyOf(address)]) return undefined;
    const release: RolledBack = { id, key, outcome, startedAt, cause, images, after: version - 1 };
    const data = rolledBackData([...earlier, release].slice(-MOST_REVISIONS));
    const ownerReferences = this.history(observed).map(referenceTo);
    // Nothing is left behind for an app that has been uninstalled.
    if (ownerReferences.length === 0 && version > 1) return undefined;
    const draft = { ...address, metadata: { ...address.metadata, ownerReferences }, data };
    const writes = list
      ? edit(list, (each) => Object.assign(each, { data, metadata: { ...each.metadata, ownerReferences } }))
      : [create(draft)];
    return ctx.optionally(() => ctx.write('noting the rollback in its history', writes));
  }

  /** The list of a first release that failed has had no revision to own it. */
  private adoptRollbacks(observed: Observed): Write[] {
    const list = observed.read?.get(keyOf(rolledBackAddress(this.spec)));
    if (!list || list.metadata.ownerReferences?.length) return [];
    return edit(list, ({ metadata }) =>
      Object.assign(metadata, { ownerReferences: this.history(observed).map(referenceTo) }),
    );
  }
}
