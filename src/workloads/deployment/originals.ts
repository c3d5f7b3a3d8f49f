import { HASH_LABEL } from '../../kube/marks.js';
import type { PodTemplate, ReplicaSet } from '../../kube/objects.js';
import { edit, type Write } from '../../kube/writes.js';
import type { Waiting } from '../../member/member.js';
import { holdOn } from '../annotations.js';
import { fingerprint } from '../template.js';
import { removeTwins } from './hand-over.js';
import { CONTROLLER_BEHIND, type Scene } from './scene.js';
import { steer } from './steering.js';

const WHY = 'pointing the template at the original configuration';

/**
 * The tested pods read copies of the configuration, and every later pod must read the originals. A ReplicaSet
 * keeps its pods when its template changes, so both templates are rewritten while the Deployment is paused.
 */
export function writeFinalTemplate(scene: Scene): Waiting | undefined {
  const { finalTemplate: template, cause } = scene.subject;
  const { fresh, deployment, turn } = scene;
  if (!template || scene.hasPassed('final')) return undefined;
  // The controller copies annotations to the ReplicaSet that it takes for current. Until then it would make another.
  const isRecognised = !fresh || holdOn(fresh)?.template === fingerprint(template);
  const waiting =
    removeTwins(scene, template, WHY) ??
    steer(scene, WHY, { paused: true, version: { template, cause } }) ??
    turn.write(WHY, fresh ? giveTemplate(fresh, deployment.spec.template) : []) ??
    (isRecognised ? undefined : CONTROLLER_BEHIND);
  if (!waiting) scene.saved.passed.push('final');
  return waiting;
}

export function giveTemplate(replicaSet: ReplicaSet, template: PodTemplate): Write[] {
  if (fingerprint(replicaSet.spec.template) === fingerprint(template)) return [];
  const labels = {
    ...template.metadata.labels,
    [HASH_LABEL]: replicaSet.spec.template.metadata.labels[HASH_LABEL] ?? '',
  };
  return edit(replicaSet, (draft) => {
    draft.spec.template = { ...template, metadata: { ...template.metadata, labels } };
  });
}
