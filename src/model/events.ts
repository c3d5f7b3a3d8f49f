import type { Failure, Notice } from './reconciler.js';

/** What a release tells as it goes. In a release to several clusters, each event has its `context`. */
export type ReleaseEvent = { context?: string } /** `namespaces` is set if the manifests are for several. */ & (
  | { type: 'connected'; context: string; namespace: string; namespaces?: string[] }
  | { type: 'planned'; diff: string[] }
  | {
      type: 'started';
      id: string;
      strategy: string;
      resumed: boolean;
      aborting?: boolean;
      images: Record<string, Record<string, string>>;
    }
  | { type: 'step'; number: number; of: number; description: string }
  | { type: 'waiting'; workload: string; why: string }
  | { type: 'passed'; workload: string; gate: string; text: string }
  | ({ type: 'notice'; workload?: string } & Omit<Notice, 'logOf'>)
  /** The release has reached a pause, and the command stays to watch it. */
  | { type: 'paused'; id: string; message: string }
  | { type: 'failure'; failure: Failure }
  | { type: 'rollback' }
);

export type Emit = (event: ReleaseEvent) => void;
