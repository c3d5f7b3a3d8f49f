import type { Failure, Notice } from '../member/member.js';
import type { Step } from '../plan/steps.js';

/** What a release tells as it goes. */
export type ReleaseEvent =
  | { type: 'connected'; context: string; namespace: string }
  | { type: 'started'; id: string; strategy: string; resumed: boolean; images: Record<string, Record<string, string>> }
  | { type: 'step'; number: number; of: number; step: Step }
  | { type: 'waiting'; workload: string; why: string }
  | ({ type: 'notice'; workload?: string } & Notice)
  | { type: 'failure'; failure: Failure }
  | { type: 'rollback' };

export type Emit = (event: ReleaseEvent) => void;
