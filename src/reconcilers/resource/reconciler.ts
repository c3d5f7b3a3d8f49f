import { z } from 'zod';
import { editSchema, includes, setFields, stateOf } from '../../apply/edits.js';
import { type NextFieldManager, transferFields } from '../../apply/field-transfer.js';
import { belongsTo, helmReleaseOf, isKept } from '../../apply/helm.js';
import { isNeverDeleted } from '../../apply/order.js';
import type { Address, AnyObject, Draft, ManagedFields } from '../../kube/kinds.js';
import { KUBECTL_MANAGER, LAST_APPLIED } from '../../kube/marks.js';
import { isDeleted, isKind, isWorkload, keyOf, nameOf, titleOf } from '../../kube/objects.js';
import { edit, remove, returnFields, type Write } from '../../kube/writes.js';
import { formatPath } from '../../manifests/manifest.js';
import { changedByOthers, ReconcileContext, waitFor } from '../../model/reconcile-context.js';
import {
  type Goal,
  type Memory,
  type Observed,
  type Obstacle,
  type Progress,
  type Reconciler,
  type ReconcilerType,
  type Report,
  WAVES,
} from '../../model/reconciler.js';
import type { Via } from '../../model/steps.js';
import { addressSchema, opaque, resourceSchema } from '../../model/stored.js';
import { routerFor } from '../../routers/registry.js';
import { digestOf, isBorrowed, lostAmong } from './drift.js';
import { followingJob, jobWatchSpecs } from './job.js';
import { awaiting, readinessSaved, readinessWatchSpecs, waitSchema } from './readiness.js';

/** The API server takes up a changed schema a moment later, and does not say when. */
const SCHEMA_DELAY_MS = 2000;

/** An object to create, or some fields of one to change. */
export const resourceSpecSchema = z.object({
  resource: resourceSchema,
  address: addressSchema,
  wave: z.number(),
  draft: (addressSchema as z.ZodType<Draft>).optional(),
  edits: z.array(editSchema),
  managedFields: z.array(opaque<ManagedFields>()).optional(),
  /** The release changes its pods too, and gives its fields back when it has done that. */
  returnsFieldsLater: z.boolean().optional(),
  /** The release changes its definition too, and only the old schema is sure to take its old fields back. */
  followsSchema: z.boolean().optional(),
  /** The old pods would read it, so a rollback deletes it before they start. */
  isUndoneFirst: z.boolean().optional(),
  /** It is written after all else at the commit. */
  isIrreversible: z.boolean().optional(),
  /** Gets the fields that kubectl's name owns, at the commit. */
  heir: opaque<NextFieldManager>().optional(),
  /** The uid of the Job that has the draft's name, and is deleted for it. A rollback does not run that one again. */
  replaces: z.string().optional(),
  /** It is waited for until it is ready. */
  wait: waitSchema.optional(),
});
export type ResourceSpec = z.infer<typeof resourceSpecSchema>;

export const objectSavedSchema = readinessSaved.extend({
  /** Saved before the write, so the write may or may not have landed. */
  isSent: z.boolean().optional(),
  /** The resourceVersion that the write was decided on. A new schema can change fields and leave that as it is. */
  sentAt: z.string().optional(),
  isDone: z.boolean().optional(),
  /** Of the object that was created, and a digest of the fields that it was created with. */
  uid: z.string().optional(),
  digest: z.string().optional(),
  /** The places among the edits of those that the server set back to a default. */
  defaulted: z.array(z.number()).optional(),
  /** Fields were written a second time, and have yet to be given back to their owners. */
  isRewritten: z.boolean().optional(),
  /** Someone else wrote a field after us. */
  wasDisturbed: z.boolean().optional(),
  /** Why the server would not take it back. */
  rejection: z.string().optional(),
});
export type ObjectSaved = z.infer<typeof objectSavedSchema>;

type ObjectMemory = Memory<ObjectSaved>;

export const plainObjects: ReconcilerType<ResourceSpec> = {
  stored: { spec: resourceSpecSchema, saved: objectSavedSchema },
  reconciler(spec, { settings, via }): Reconciler {
    const { wait } = spec;
    const object = new ResourceReconciler(spec, via);
    if (wait) return awaiting(object, { ...spec, wait }, settings);
    return isNewJob(spec) ? followingJob(object, spec.address) : object;
  },
  watchSpecs: (specs, namespace, _key, isNew) => [
    ...specs.map(({ resource, address }) => ({ resource, address })),
    ...jobWatchSpecs(
      specs
        .filter((spec) => isNewJob(spec) || (spec.wait && spec.address.kind === 'Job'))
        .map(({ address }) => nameOf(address)),
      namespace,
    ),
    ...readinessWatchSpecs(
      specs.flatMap(({ wait, ...spec }) => (wait ? { ...spec, wait } : [])),
      namespace,
      isNew,
    ),
  ],
  movesBy: () => 'apply',
  forecast: () => [],
};

function isNewJob({ draft }: ResourceSpec): boolean {
  return draft !== undefined && isKind(draft, 'Job');
}

/** A plain object in a release. It is not watched, but read when a run starts and again before the commit. */
export class ResourceReconciler implements Reconciler<ObjectMemory> {
  readonly title: string;
  readonly namespace: string;
  private readonly isWorkload: boolean;
  /** The address, with its API group. */
  private readonly address: Address;

  constructor(
    private readonly spec: ResourceSpec,
    private readonly via?: Via,
  ) {
    this.title = titleOf(spec.address);
    this.namespace = spec.address.metadata.namespace;
    this.address = { ...spec.address, apiVersion: spec.resource.apiVersion };
    this.isWorkload = isWorkload(this.address);
  }

  /**
   * What waits for the commit is looked at before each step, so that it fails the release before traffic moves. On the
   * way back, configuration is there before old pods start, and what was created goes once no new pod needs it.
   */
  wave(goal: Goal): number {
    const { wave, draft, edits, followsSchema, isUndoneFirst, isIrreversible } = this.spec;
    if (goal.kind === 'commit' && isIrreversible) return WAVES.irreversible;
    const isReviewed =
      (this.spec.heir && this.isWorkload) || edits.some(({ path }) => isBorrowed(this.address, path, this.via));
    if (goal.kind === 'commit' && isReviewed) return WAVES.review;
    if (goal.kind !== 'restore') return this.isHeldBack(goal) ? WAVES.other : wave;
    if (isUndoneFirst || wave === WAVES.late || (wave === WAVES.configuration && !draft)) return WAVES.other;
    if (!draft && routerFor(this.address, this.via)?.borrows) return WAVES.routesBack;
    return draft || followsSchema || this.isWorkload ? WAVES.late : WAVES.workloads;
  }

  reconcile(goal: Goal, observed: Observed, memory: ObjectMemory, now: number): Progress<ObjectMemory> {
    const ctx = new ReconcileContext(now, memory.stopwatches);
    const saved = { ...memory.saved };
    return ctx.progress(this.move(goal, observed, saved, ctx), saved);
  }

  move(goal: Goal, observed: Observed, saved: ObjectSaved, ctx: ReconcileContext): Obstacle | undefined {
    if (goal.kind === 'restore') return saved.isSent ? this.putBack(observed, saved, ctx) : undefined;
    const live = this.find(observed);
    const nextManager = this.spec.heir;
    return (
      (saved.isDone ? undefined : this.apply(goal, live, saved, ctx)) ??
      (saved.isDone ? this.keep(goal, live, saved, ctx) : undefined) ??
      (goal.kind === 'commit' && live && nextManager
        ? this.write(ctx, 'cleaning up', transferFields(live, nextManager))
        : undefined)
    );
  }

  report(observed: Observed, { saved }: ObjectMemory): Report {
    const live = this.find(observed);
    const isLeft = live && saved.isSent && this.spec.draft && outlastsRollback(live);
    return {
      left: isLeft ? [this.title] : [],
      isGone: this.spec.replaces !== undefined && !live,
      stillBroken: saved.rejection
        ? { reason: 'Rejected', message: 'it cannot be put back', detail: saved.rejection }
        : undefined,
      wasDisturbed: saved.wasDisturbed || (!saved.isSent && live !== undefined && !this.isAsFound(live)),
    };
  }

  private isAsFound(live: AnyObject): boolean {
    const { draft, edits } = this.spec;
    return draft ? live.metadata.uid === this.spec.replaces : edits.every((each) => stateOf(live, each) === 'before');
  }

  private isHeldBack(goal: Goal): boolean {
    return this.spec.wave === WAVES.late && goal.kind !== 'commit';
  }

  private apply(
    goal: Goal,
    live: AnyObject | undefined,
    saved: ObjectSaved,
    ctx: ReconcileContext,
  ): Obstacle | undefined {
    const { draft, edits } = this.spec;
    if (live && live.metadata.uid === this.spec.replaces)
      return this.isHeldBack(goal) ? undefined : this.write(ctx, 'replacing it', [remove(live)]);
    const interference = this.interference(live, saved);
    if (interference) return changedByOthers(interference);
    if (this.isHeldBack(goal)) return undefined;
    const obstacle = live ? (draft ? undefined : this.update(live, saved, ctx)) : this.create(saved, ctx);
    if (obstacle) return obstacle;
    const defaulted = edits.flatMap((each, index) => (stateOf(live, each) === 'before' ? [index] : []));
    Object.assign(saved, { isDone: true, uid: draft && live?.metadata.uid }, defaulted.length > 0 && { defaulted });
    return undefined;
  }

  /** What was written must still be so. */
  private keep(
    goal: Goal,
    live: AnyObject | undefined,
    saved: ObjectSaved,
    ctx: ReconcileContext,
  ): Obstacle | undefined {
    const { draft } = this.spec;
    // A new workload's own reconciler watches it, and a Job may be set to go once it has ended.
    if ((draft && this.isWorkload) || (isKind(this.address, 'Job') && (draft || this.spec.wait))) return undefined;
    // Anything else comes back as another thing: with a new address, new tokens, or without its data.
    if (!live && draft && (isKind(draft, 'ConfigMap') || isKind(draft, 'Secret'))) {
      ctx.warn('someone else deleted it, so it is created again');
      Object.assign(saved, { isDone: false, uid: undefined, digest: undefined });
      return this.create(saved, ctx);
    }
    if (!live || isDeleted(live)) return changedByOthers('deleted it');
    if (!draft) return this.keepEdits(goal, live, saved, ctx);
    saved.digest ??= digestOf(live, draft);
    return saved.digest === digestOf(live, draft) ? undefined : changedByOthers('changed it');
  }

  private keepEdits(goal: Goal, live: AnyObject, saved: ObjectSaved, ctx: ReconcileContext): Obstacle | undefined {
    const { edits, managedFields, wave } = this.spec;
    const written = edits.filter((_, index) => !saved.defaulted?.includes(index));
    const lost = lostAmong(written, live).filter(
      ({ path }) => goal.kind === 'commit' || !isBorrowed(this.address, path, this.via),
    );
    const undone = lost.filter((each) => stateOf(live, each) === 'before');
    for (const each of lost.filter(({ path }) => path.at(-1) !== LAST_APPLIED)) {
      const field = formatPath(each.path);
      // Pods may have started with the old configuration, and writing it again would not reach them.
      if (undone.includes(each) && wave !== WAVES.configuration)
        ctx.warn(`someone else changed its ${field} back, so it is written again`);
      else if (isBorrowed(this.address, each.path, this.via))
        ctx.warn(`someone else changed its ${field}; their change is kept`);
      else return changedByOthers(`changed its ${field}`);
    }
    const writes = edit(live, (draft) => setFields(draft, undone, 'wanted'));
    if (writes.length === 0 && !saved.isRewritten) return undefined;
    const obstacle =
      this.write(ctx, 'updating it', writes) ?? this.write(ctx, 'updating it', returnFields(live, managedFields));
    saved.isRewritten = obstacle !== undefined;
    return obstacle;
  }

  /** What someone else has done to it since the release was checked. */
  private interference(live: AnyObject | undefined, saved: ObjectSaved): string | undefined {
    const { draft, edits } = this.spec;
    if (!live) return draft ? undefined : 'deleted it';
    if (isDeleted(live)) return 'began to delete it';
    if (draft) return this.isOurs(live, saved) ? undefined : 'created it';
    const taken = edits.find((each) => stateOf(live, each) === 'theirs');
    return taken && `changed its ${formatPath(taken.path)}`;
  }

  /** It is created in kubectl's name, so that a later apply of any sort finds what it would after `kubectl apply`. */
  private create(saved: ObjectSaved, ctx: ReconcileContext): Obstacle | undefined {
    saved.isSent = true;
    const object = this.spec.draft as Draft;
    return this.write(ctx, 'creating it', [{ verb: 'create', object, manager: KUBECTL_MANAGER }]);
  }

  private update(live: AnyObject, saved: ObjectSaved, ctx: ReconcileContext): Obstacle | undefined {
    const { edits, managedFields, returnsFieldsLater } = this.spec;
    const due = edits.filter((each) => stateOf(live, each) === 'before');
    // The write is atomic. If it shows in one field, the server has set the others back to their defaults.
    const hasLanded = saved.isSent && saved.sentAt !== live.metadata.resourceVersion && due.length < edits.length;
    const writes = hasLanded ? [] : edit(live, (draft) => setFields(draft, due, 'wanted'));
    if (writes.length > 0) Object.assign(saved, { isSent: true, sentAt: live.metadata.resourceVersion });
    return (
      this.write(ctx, 'updating it', writes) ??
      this.write(ctx, 'updating it', returnsFieldsLater ? [] : returnFields(live, managedFields)) ??
      awaitSchema(live, ctx)
    );
  }

  /** A refusal must not keep the rest of the release from being undone. */
  private putBack(observed: Observed, saved: ObjectSaved, ctx: ReconcileContext): Obstacle | undefined {
    const { draft, edits, managedFields } = this.spec;
    const live = this.find(observed);
    saved.rejection = observed.rejections?.[keyOf(this.address)];
    if (!live || isDeleted(live) || saved.rejection) return undefined;
    const attempt = (why: string, writes: Write[]): Obstacle | undefined =>
      this.write(
        ctx,
        why,
        writes.map((write) => ({ ...write, optional: true })),
      );
    if (observed.isOverruled) {
      saved.wasDisturbed = true;
      return attempt('cleaning up', returnFields(live, managedFields));
    }
    if (this.spec.replaces) ctx.tell('the Job that it replaced is not run again');
    if (draft) return attempt('removing it', this.isOurs(live, saved) && !outlastsRollback(live) ? [remove(live)] : []);

    for (const { path } of edits.filter((each) => stateOf(live, each) === 'theirs')) {
      saved.wasDisturbed = true;
      ctx.warn(`someone else changed its ${formatPath(path)}; their change is kept`);
    }
    const ours = edits.filter((each) => stateOf(live, each) === 'ours');
    return (
      attempt(
        'putting it back',
        edit(live, (object) => setFields(object, ours, 'before')),
      ) ??
      attempt('putting it back', returnFields(live, managedFields)) ??
      awaitSchema(live, ctx)
    );
  }

  /** Before the answer to the creation is saved, only the content can tell. A copy has no annotation to go by. */
  private isOurs(live: AnyObject, { uid = live.metadata.uid, isSent = false }: ObjectSaved): boolean {
    const { metadata, ...content } = this.spec.draft as Draft;
    const manifest = metadata.annotations?.[LAST_APPLIED];
    if (uid !== live.metadata.uid || uid === this.spec.replaces) return false;
    if (manifest) return live.metadata.annotations?.[LAST_APPLIED] === manifest;
    const release = helmReleaseOf(this.spec.draft as Draft);
    if (release) return isSent && belongsTo(live, release);
    return includes(live, { ...content, metadata: { labels: metadata.labels ?? {} } });
  }

  private write(ctx: ReconcileContext, why: string, writes: Write[]): Obstacle | undefined {
    const { resource, draft } = this.spec;
    const waiting = ctx.write(
      why,
      writes.map((write) => ({ ...write, resource })),
    );
    // A workload's progress is that of its pods.
    return waiting && { ...waiting, routine: this.isWorkload && !draft };
  }

  private find({ read }: Observed): AnyObject | undefined {
    return read?.get(keyOf(this.address));
  }
}

/** An app's kept object may be the password of a volume that stays too. */
function outlastsRollback(live: AnyObject): boolean {
  return isNeverDeleted(live) || (isKept(live) && helmReleaseOf(live) !== undefined);
}

function awaitSchema({ kind }: AnyObject, ctx: ReconcileContext): Obstacle | undefined {
  const isDue = kind === 'CustomResourceDefinition' && !ctx.lasted('schema', SCHEMA_DELAY_MS);
  return isDue ? waitFor('timer', 'waiting for its schema to take effect') : undefined;
}
