import type { GatedWorkload } from '../gates/gate.js';
import { type Address, addressOf, type ConfigMap, type OwnerReference, type Resource } from '../kube/objects.js';
import type { Failure, RecordEntry } from '../model/reconciler.js';
import type { Settings } from '../model/settings.js';
import type { Plan } from '../model/steps.js';
import { Refusal } from '../refusal.js';

export const FORMAT = 1;
export const STATE_KEY = 'release.json';

/** A release under way. Anyone who may view the namespace can read this, so whole objects stay out of it. */
export interface ReleaseState {
  format: typeof FORMAT;
  id: string;
  key: string;
  strategy: string;
  /** Set if it was begun by one of these, and not by its strategy's own command. */
  command?: 'undo' | 'restart';
  startedAt: string;
  updatedAt: string;
  /** The run that last opened it under the lock. */
  holder?: string;
  settings: Settings;
  plan: Plan;
  /** The index of the step under way. */
  place: number;
  /**
   * `new` has changed nothing yet. `halted` has failed and was left so. `aborting` and `failing` are
   * on their way back.
   */
  phase: 'new' | 'running' | 'paused' | 'halted' | 'aborting' | 'failing';
  failure?: Failure;
  members: RecordEntry[];
  /** The further namespaces, each with the workloads that own its anchor. */
  anchors?: Record<string, OwnerReference[]>;
  /** The namespaces and definitions that were created before the record. */
  foundations?: Address[];
  /** The namespaces in which copies of configuration may be unused at the end. */
  copiesIn?: string[];
  gates?: GateState;
  /** The hold or drain that the run last began, for those who watch it. */
  countdown?: { why: string; until: string };
  /** The number of Secrets that hold the specs. */
  chunks: number;
}

export interface GateState {
  /** As they were written, but for those that may hold a secret. */
  options: Record<string, unknown>;
  /** The options and environment variables that were left out, and that a later run must be given. */
  withheld: string[];
  workloads: GatedWorkload[];
  /** How many times the gates have passed, those before the first change included. */
  round: number;
  /** By gate and workload. */
  memory: Record<string, Record<string, unknown>>;
  /** Where gates have created something. */
  traces: { namespace: string; kind: string; resource: Resource }[];
  /** Those of the last verify step. */
  findings?: GateFinding[];
}

export interface GateFinding {
  gate: string;
  workload: string;
  /** What it has found, once it has passed. */
  passed: string | null;
}

export function isGoingBack({ phase }: Pick<ReleaseState, 'phase'>): boolean {
  return phase === 'aborting' || phase === 'failing';
}

export function addressesOf({ members }: ReleaseState, home: string, of: 'workloads' | 'objects'): Address[] {
  return members
    .filter(({ role }) => (role === 'object') === (of === 'objects'))
    .flatMap(({ apiVersion, kind, name, second, namespace = home }) =>
      [name, ...(second ? [second] : [])].map((each) => ({ ...addressOf(kind, namespace, each), apiVersion })),
    );
}

export function parseState({ metadata, data }: ConfigMap): ReleaseState {
  let state: Partial<Omit<ReleaseState, 'format'> & { format: number }> | undefined;
  try {
    state = JSON.parse(data?.[STATE_KEY] ?? '');
  } catch {
    state = undefined;
  }
  const name = `configmap/${metadata.name}`;
  if (Number(state?.format) > FORMAT) {
    throw new Refusal(
      'NewerRecord',
      `A newer rollout wrote ${name} in format ${state?.format}; this one reads up to ${FORMAT}. Upgrade rollout to go on with that release.`,
    );
  }
  if (state?.format !== FORMAT || !Array.isArray(state.members) || !Array.isArray(state.plan)) {
    throw new Refusal(
      'DamagedRecord',
      `${name} should hold a release, and cannot be read. Delete it, and run \`rollout abort\`.`,
    );
  }
  return state as ReleaseState;
}
