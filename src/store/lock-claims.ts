import type { Address, AnyObject, Workload } from '../kube/objects.js';
import { Refusal } from '../refusal.js';
import type { ReleaseRecord } from './record.js';

/** A workload, the address of one that does not exist yet, or a namespace for a release without workloads. */
export type Claim = Workload | Address;

/** What a run locks. */
export interface Scope {
  claims: Claim[];
  /** The plain objects of a release without workloads. */
  objects: Address[];
}

/** Another run's hold on a claim. */
export interface Rival {
  /** What to delete in order to take over. */
  object: AnyObject;
  claim: Claim;
  holder: string;
  since: string;
  /** Changes with every renewal. It is never read as a time, because it comes from another clock. */
  heartbeat: string;
  durationMs: number;
}

export class LockLost extends Refusal {
  constructor(holder?: string) {
    super('Locked', `another run took over${holder ? `: ${holder}` : ''}`);
  }
}

/** As a lock lists it, so every version must spell it alike. */
export function claimKey({ kind, metadata }: Address): string {
  return `${kind}/${metadata.namespace}/${metadata.name}`;
}

/** No run drives it, until one is asked to. */
export function isAtRest({ state }: ReleaseRecord): boolean {
  return state.phase === 'paused' || state.phase === 'halted';
}

export function namespacesOf(claims: Claim[]): string[] {
  return [...new Set(claims.map(({ metadata }) => metadata.namespace))];
}
