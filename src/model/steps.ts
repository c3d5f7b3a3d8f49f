import { z } from 'zod';
import { formatDuration, LONGEST_DURATION_MS } from './duration.js';
import { storedRouterSchema } from './router-plugin.js';

/** A number of pods, or a percentage of the replicas such as `25%`. */
const amountSchema = z.union([z.int().min(0), z.string().regex(/^\d+%$/)]);
export type Amount = z.infer<typeof amountSchema>;

/** How far the pod count may stray from the replicas. What is left out comes from the workload. */
export const limitsSchema = z.object({ maxSurge: amountSchema.optional(), maxUnavailable: amountSchema.optional() });
export type Limits = z.infer<typeof limitsSchema>;

/** The routes that share out the traffic, and the header that takes a request to the new version at any share. */
export const viaSchema = z.object({
  routes: z.array(z.string()),
  header: z.object({ name: z.string(), value: z.string() }).optional(),
  /** The user vouches that the routes' controllers follow weights. */
  isTrusted: z.literal(true).optional(),
  /** The routers among them that plugins supply. Only the planner sets them. */
  routers: z.array(storedRouterSchema).optional(),
});
export type Via = z.infer<typeof viaSchema>;

export const methodSchema = z.enum(['rolling', 'recreate']);
export type Method = z.infer<typeof methodSchema>;
const percent = z.int().min(0).max(100);
/** The events, such as `pre-upgrade`, whose hooks run at a step. Only the planner sets them. */
const hooks = z.array(z.string()).optional();

/** The step ends once the first new pods are ready, for the gates to judge them. Only the planner sets it. */
const isFirstWave = z.literal(true).optional();

/** Every step is a state to reach and not an action, so doing one again is safe. */
export const stepSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('apply'), hooks }),
  z.object({ kind: z.literal('stage'), preview: z.boolean(), via: viaSchema.optional() }),
  z.object({
    kind: z.literal('shift'),
    percent,
    limits: limitsSchema.optional(),
    via: viaSchema.optional(),
    isFirstWave,
  }),
  z.object({ kind: z.literal('replace'), method: methodSchema, limits: limitsSchema, isFirstWave }),
  z.object({ kind: z.literal('verify'), holdMs: z.number().min(0).max(LONGEST_DURATION_MS), hooks }),
  z.object({ kind: z.literal('pause') }),
  z.object({ kind: z.literal('commit'), hooks }),
]);
export type Step = z.infer<typeof stepSchema>;
export type Plan = Step[];
export type StepOf<Kind extends Step['kind']> = Extract<Step, { kind: Kind }>;

/** A full set of new pods that gets no traffic, with a preview Service in front of it if asked. */
export function stage({ preview = false }: { preview?: boolean } = {}): Step {
  return { kind: 'stage', preview };
}

/** This share of the traffic goes to the new pods. Without limits, it may surge but never lacks a pod. */
export function shift(percent: number, limits?: Limits): Step {
  return { kind: 'shift', percent, ...(limits && { limits }) };
}

/** The workload's own controller replaces the pods. */
export function replace(method: 'rolling' | 'recreate', limits: Limits = {}): Step {
  return { kind: 'replace', method, limits };
}

/** The new pods stay ready for this long, and at least for `--settle`. */
export function verify(holdMs = 0): Step {
  return { kind: 'verify', holdMs };
}

/** The command exits, and `promote` goes on from here. */
export function pause(): Step {
  return { kind: 'pause' };
}

/** The new version is the workload's own, and nothing of the release is left. */
export function commit(): Step {
  return { kind: 'commit' };
}

/** The same plan, with its traffic moved by these routes. */
export function routed(plan: Plan, via: Via | undefined): Plan {
  return plan.map((step) => (via && (step.kind === 'stage' || step.kind === 'shift') ? { ...step, via } : step));
}

/** Such as `httproute/web`. A plan stores a route as `KIND/[NAMESPACE/]NAME`, and a bare name is of the first kind there was. */
export function routeTitle(name: string): string {
  return name.includes('/') ? name : `httproute/${name}`;
}

export function viaOf(plan: Plan): Via | undefined {
  return plan.find((step) => step.kind === 'stage' || step.kind === 'shift')?.via;
}

/** Whether the plan runs the new version beside the workload, instead of writing it into the workload. */
export function usesCandidate(plan: Plan): boolean {
  return plan.some(({ kind }) => kind === 'stage' || kind === 'shift');
}

/** Whether the old version goes on serving while the new one is judged, as under canary and blue/green. */
export function keepsVersionsApart(plan: Plan): boolean {
  return plan.some(
    (step) => step.kind === 'stage' || (step.kind === 'shift' && step.percent < 100) || step.kind === 'pause',
  );
}

/** Whether the plan has done nothing but pause, up to and with this step. */
export function isIdleAt(plan: Plan, place: number): boolean {
  return plan.slice(0, place + 1).every(({ kind }) => kind === 'pause');
}

export function endsAtFirstWave(step: Step): boolean {
  return 'isFirstWave' in step && step.isFirstWave === true;
}

/**
 * The step at which a run that starts at `from` can hand over: its first verify step, or the pause that directly
 * follows that. Nothing if only the commit would be left.
 */
export function handOverPlace(plan: Plan, from: number): number | undefined {
  const place = plan.findIndex(({ kind }, at) => at >= from && (kind === 'verify' || kind === 'pause'));
  const [step, next] = [plan[place], plan[place + 1]];
  if (step?.kind !== 'verify' || step.holdMs > 0) return step && place;
  return next?.kind === 'commit' ? undefined : next?.kind === 'pause' ? place + 1 : place;
}

export function describeStep(step: Step): string {
  if (!('hooks' in step && step.hooks)) return describeState(step);
  const running = `run the ${step.hooks.join(' and ')} hooks`;
  return step.kind === 'apply' ? `${running}, then ${describeState(step)}` : `${describeState(step)}, then ${running}`;
}

function describeState(step: Step): string {
  if (endsAtFirstWave(step)) return 'start the first new pods';
  switch (step.kind) {
    case 'apply':
      return 'apply the manifests';
    case 'stage':
      return step.via?.header
        ? `start the new version, and send it only requests with the header ${step.via.header.name}`
        : 'start the new version without traffic';
    case 'shift':
      return describeShift(step);
    case 'replace':
      return step.method === 'rolling' ? 'replace the pods a few at a time' : 'stop all pods, then start the new ones';
    case 'verify':
      return `check that the new pods stay ready${step.holdMs > 0 ? ` for ${formatDuration(step.holdMs)}` : ''}`;
    case 'pause':
      return 'pause until promoted';
    case 'commit':
      return 'make the new version permanent';
  }
}

function describeShift({ percent, via }: StepOf<'shift'>): string {
  const means = via ? ` by ${via.routes.map(routeTitle).join(' and ')}` : '';
  if (percent === 100) return `move all traffic to the new version${means}`;
  const chosen = via?.header ? `, and requests with the header ${via.header.name},` : '';
  return `send ${percent}%${chosen} to the new version${means}`;
}
