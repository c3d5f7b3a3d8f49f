import { z } from 'zod';
import { HELD_ANNOTATION, LAST_RELEASE_ANNOTATION } from '../../kube/marks.js';
import type { Deployment, DeploymentStrategy, KubeObject } from '../../kube/objects.js';

const hold = z.object({
  id: z.string(),
  workload: z.string(),
  /** For the person who finds it. */
  note: z.string(),
  /** What to give back if the release's record is lost. */
  replicas: z.number().optional(),
  strategy: z.custom<DeploymentStrategy>().optional(),
  /** The fingerprint of the template that the release last wrote. */
  template: z.string().optional(),
});
const lastRelease = z.object({ id: z.string(), outcome: z.enum(['succeeded', 'aborted', 'failed']) });

export type Hold = z.infer<typeof hold>;
export type LastRelease = z.infer<typeof lastRelease>;

export function describeHold(id: string, { metadata }: Deployment, details: Partial<Hold> = {}): string {
  const note = `Changed by a release under way. To free it: rollout abort ${metadata.name} -n ${metadata.namespace}`;
  return JSON.stringify({ id, workload: `deployment/${metadata.name}`, note, ...details } satisfies Hold);
}

export function holdOn(object: KubeObject): Hold | undefined {
  return read(hold, object, HELD_ANNOTATION);
}

export function lastReleaseOf(deployment: Deployment): LastRelease | undefined {
  return read(lastRelease, deployment, LAST_RELEASE_ANNOTATION);
}

/** Anyone may edit an annotation, and one that makes no sense counts as none. */
function read<T>(schema: z.ZodType<T>, object: KubeObject, key: string): T | undefined {
  try {
    return schema.parse(JSON.parse(object.metadata.annotations?.[key] ?? ''));
  } catch {
    return undefined;
  }
}
