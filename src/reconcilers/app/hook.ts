import { klona } from 'klona/json';
import { z } from 'zod';
import { isNeverDeleted } from '../../apply/order.js';
import type { PodHistories } from '../../health/pod-history.js';
import type { AnyObject, Draft } from '../../kube/kinds.js';
import { isDeleted, keyOf, nameOf, titleOf } from '../../kube/objects.js';
import { edit, remove, type Write } from '../../kube/writes.js';
import { isMap, valueAt } from '../../manifests/manifest.js';
import { fail, ReconcileContext, waitFor } from '../../model/reconcile-context.js';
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
import type { Settings } from '../../model/settings.js';
import { type Plan, viaOf } from '../../model/steps.js';
import { addressSchema, resourceSchema } from '../../model/stored.js';
import { hasStarted, hookWatchSpecs, isRun, judgeHook, podsOfHook } from './hook-run.js';

/** Leaves room for thousands of hooks before the next wave. */
const NEXT_HOOK = 1 / 2 ** 16;
/** The hooks of one event are cleaned up once the last of them has run. */
const CLEANING = 1 / 4;
const TEST = 'test';
const TTL = 'ttlSecondsAfterFinished';

const specSchema = z.object({
  resource: resourceSchema,
  draft: addressSchema as z.ZodType<Draft>,
  /** Helm's, such as `pre-upgrade`. */
  event: z.string(),
  /** Its place among the hooks of the event. */
  rank: z.int(),
  deletePolicies: z.array(z.string()),
  /** A hook of the revision before, which runs only in the rollback after a failed `post-` hook. */
  isForRollback: z.boolean().optional(),
});
export type HookSpec = z.infer<typeof specSchema>;

const savedSchema = z.object({
  /** Saved before the creation, once the name is free. So an object that is found later is this run of the hook. */
  isSent: z.boolean().optional(),
  /** Of the object of an earlier run that was deleted for it, and of its own. */
  replaces: z.string().optional(),
  uid: z.string().optional(),
  outcome: z.enum(['succeeded', 'failed']).optional(),
});
type HookMemory = Memory<z.infer<typeof savedSchema>, PodHistories>;

export const hooks: ReconcilerType<HookSpec> = {
  stored: { spec: specSchema, saved: savedSchema },
  reconciler: (spec, { settings }) => new HookReconciler(spec, settings),
  watchSpecs: (specs, namespace) => [
    ...specs.flatMap(({ resource, draft: { kind, metadata } }) => ({ resource, address: { kind, metadata } })),
    ...hookWatchSpecs(specs.map(({ draft }) => draft).filter(isRun), namespace),
  ],
  movesBy: () => 'apply',
  forecast: () => [],
  fit(plan, { event, isForRollback }): Plan {
    const place = isForRollback ? -1 : placeOf(event, plan);
    return plan.map((step, at) =>
      at === place ? { ...step, hooks: [...new Set([...(('hooks' in step && step.hooks) || []), event])] } : step,
    );
  },
};

/** Tests call the Service, which is all the new version's after the last move. Behind a route it stays the old one's. */
function placeOf(event: string, plan: Plan): number {
  if (event.startsWith('pre-')) return plan.findIndex(({ kind }) => kind === 'apply');
  const lastMove = plan.findLastIndex(({ kind }) => kind === 'shift' || kind === 'replace');
  const check = plan.findIndex(({ kind }, at) => kind === 'verify' && at > lastMove);
  return event === TEST && lastMove >= 0 && check >= 0 && !viaOf(plan) ? check : plan.length - 1;
}

/** One hook at one event. It runs once, however often the release is killed. */
class HookReconciler implements Reconciler<HookMemory> {
  readonly title: string;
  readonly namespace: string;

  constructor(
    private readonly spec: HookSpec,
    private readonly settings: Settings,
  ) {
    this.title = titleOf(spec.draft);
    this.namespace = spec.draft.metadata.namespace;
  }

  wave(goal: Goal, { saved }: HookMemory): number {
    const { event, rank, isForRollback } = this.spec;
    if (goal.kind === 'restore' && !isForRollback) return WAVES.revision;
    const ofTests = goal.kind === 'commit' ? WAVES.postHooks + 1 : WAVES.postHooks;
    const first = event === TEST ? ofTests : event.startsWith('pre-') ? WAVES.preHooks : WAVES.postHooks;
    return first + (saved.outcome ? CLEANING : rank * NEXT_HOOK);
  }

  reconcile(goal: Goal, observed: Observed, memory: HookMemory, now: number): Progress<HookMemory> {
    const ctx = new ReconcileContext(now, memory.stopwatches);
    const next = { ...memory, saved: { ...memory.saved } };
    const live = this.find(observed);
    const obstacle = this.move(goal, live, observed, next, ctx);
    return ctx.progress(obstacle, next.saved, next.seen);
  }

  report(): Report {
    return {};
  }

  private move(
    goal: Goal,
    live: AnyObject | undefined,
    observed: Observed,
    memory: HookMemory,
    ctx: ReconcileContext,
  ): Obstacle | undefined {
    const { event, isForRollback } = this.spec;
    const { saved } = memory;
    if (saved.isSent && live && live.metadata.uid !== saved.replaces) saved.uid ??= live.metadata.uid;
    const ours = live?.metadata.uid === saved.uid ? live : undefined;
    if (goal.kind === 'restore' && !isForRollback) return this.giveUp(ours, observed, memory, ctx);
    if (!this.isDue(goal, observed)) return undefined;
    if (saved.outcome === 'succeeded' || (saved.outcome && isForRollback))
      return this.cleanUp(ours, observed, memory, ctx);

    const obstacle = saved.uid
      ? judgeHook(ours, event, observed, memory, this.settings, ctx)
      : this.start(live, observed, memory, ctx);
    const isLate = isForRollback && ctx.lasted('running', this.settings.timeout);
    if (obstacle?.state === 'waiting' && !isLate) return { ...obstacle, ownDeadline: isForRollback };
    saved.outcome = obstacle ? 'failed' : 'succeeded';
    if (!obstacle && ours && isRun(ours)) this.tellOfSuccess(ours, observed, ctx);
    if (!obstacle) return undefined;
    const { message = 'it has not ended', ...failure } = obstacle.state === 'failed' ? obstacle.failure : {};
    // Nothing is left to go back to, and the rest of the rollback must not wait.
    if (isForRollback) return ctx.warn(`${event} hook: ${message}; the rollback goes on`);
    return fail({ reason: 'HookFailed', ...failure, message: `${event} hook: ${message}`, hook: event });
  }

  private isDue(goal: Goal, { isOverruled }: Observed): boolean {
    const { event, isForRollback } = this.spec;
    if (goal.kind === 'restore') return !isOverruled && goal.failedHook?.startsWith('post-') === true;
    return !isForRollback && (event.startsWith('pre-') || ('hooks' in goal && goal.hooks?.includes(event) === true));
  }

  /** A Job is created without its time to live, or it could be gone before a resumed run has seen that it ran. */
  private start(
    live: AnyObject | undefined,
    observed: Observed,
    { saved }: HookMemory,
    ctx: ReconcileContext,
  ): Obstacle | undefined {
    const { draft, deletePolicies, event } = this.spec;
    const refusal = observed.rejections?.[keyOf(draft)];
    if (refusal) return fail({ reason: 'HookFailed', message: 'the cluster refuses it', detail: refusal });
    if (live && isDeleted(live)) return waitFor('controller', 'waiting for its last run to be deleted');
    if (live && isNeverDeleted(live)) return undefined;
    if (live && !deletePolicies.includes('before-hook-creation')) {
      const hint = 'Delete it, or give the hook the delete policy before-hook-creation.';
      return fail({ reason: 'HookExists', message: 'it exists already', hint });
    }
    if (live) saved.replaces = live.metadata.uid;
    if (live) return this.write(ctx, 'deleting its last run', [remove(live)]);
    const object = klona(draft);
    const spec = valueAt(object, ['spec']);
    if (isRun(object) && isMap(spec)) delete spec[TTL];
    saved.isSent = true;
    return this.write(ctx, `running the ${event} hook`, [{ verb: 'create', object, manager: 'helm' }]);
  }

  private tellOfSuccess(ours: AnyObject, observed: Observed, ctx: ReconcileContext): void {
    const pod = podsOfHook(ours, observed).find(({ status }) => status?.phase === 'Succeeded');
    const logOf = pod && { namespace: this.namespace, pod: nameOf(pod), container: pod.spec.containers[0]?.name };
    ctx.notices.push({ level: 'info', text: `${this.spec.event} hook: it has succeeded`, logOf });
  }

  /** One that has not started must not start later, beside the old version. One that runs is not cut off half-way. */
  private giveUp(
    ours: AnyObject | undefined,
    observed: Observed,
    memory: HookMemory,
    ctx: ReconcileContext,
  ): Obstacle | undefined {
    const { saved } = memory;
    if (!ours || isDeleted(ours) || observed.rejections?.[keyOf(ours)]) return undefined;
    if (saved.outcome !== 'succeeded' && isRun(ours) && !hasStarted(ours, observed))
      return this.write(ctx, 'deleting it, since it has not started', [remove(ours)]);
    if (!saved.outcome && isRun(ours)) ctx.warn(`the ${this.spec.event} hook is left to run to its end`);
    return this.cleanUp(ours, observed, memory, ctx);
  }

  private cleanUp(
    ours: AnyObject | undefined,
    observed: Observed,
    { saved }: HookMemory,
    ctx: ReconcileContext,
  ): Obstacle | undefined {
    const { draft, deletePolicies } = this.spec;
    if (!ours || isDeleted(ours) || observed.rejections?.[keyOf(ours)]) return undefined;
    if (deletePolicies.includes(`hook-${saved.outcome}`) && !isNeverDeleted(ours))
      return this.write(ctx, 'deleting it, as its policy asks', [remove(ours)]);
    const ttl = (isRun(draft) ? valueAt(draft, ['spec', TTL]) : undefined) ?? undefined;
    const withTtl = (job: AnyObject): unknown => Object.assign(valueAt(job, ['spec']) as object, { [TTL]: ttl });
    return ttl === undefined ? undefined : this.write(ctx, 'setting its time to live', edit(ours, withTtl));
  }

  private write(ctx: ReconcileContext, why: string, writes: Write[]): Obstacle | undefined {
    const waiting = ctx.write(
      why,
      writes.map((write) => ({ ...write, resource: this.spec.resource, optional: true })),
    );
    return waiting && { ...waiting, routine: writes[0]?.verb !== 'create' };
  }

  /** Jobs and pods are watched, and the rest is only read. */
  private find(observed: Observed): AnyObject | undefined {
    const { draft } = this.spec;
    const watched: readonly AnyObject[] | undefined = isRun(draft) ? (observed[draft.kind] ?? []) : undefined;
    return watched ? watched.find((each) => nameOf(each) === nameOf(draft)) : observed.read?.get(keyOf(draft));
  }
}
