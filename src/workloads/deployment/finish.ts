import { HELD_ANNOTATION, LAST_RELEASE_ANNOTATION, RELEASE_LABEL } from '../../kube/marks.js';
import { annotate, nameOf, type ReplicaSet, type Service } from '../../kube/objects.js';
import { edit, remove, returnFields, type Write } from '../../kube/writes.js';
import type { Ending, Obstacle } from '../../member/member.js';
import { previewName } from '../../traffic/preview.js';
import type { Scene } from './scene.js';
import { awaitDetachedGone } from './shrinking.js';
import type { Subject } from './state.js';
import { awaitUnpublished, letGo, unpinAll } from './steering.js';

const WHY = 'cleaning up';

/** Leaves no trace but the last release's annotation. The losing side's pods are all stopping by now. */
export function finish(scene: Scene, ending: Ending): Obstacle | undefined {
  const { turn } = scene;
  return (
    turn.write(WHY, removePreview(scene)) ??
    awaitUnpublished(scene) ??
    unpinAll(scene, WHY) ??
    awaitDetachedGone(scene) ??
    letGo(scene, ending) ??
    scene.awaitController() ??
    turn.write(WHY, scene.revisions.flatMap(removeCopiedHold)) ??
    (ending === 'succeeded' ? undefined : turn.write(WHY, shareLastRelease(scene))) ??
    turn.write(WHY, returnAllFields(scene))
  );
}

function removePreview({ observed, deployment, release }: Scene): Write[] {
  const name = previewName(deployment.metadata.name);
  return (observed.Service ?? [])
    .filter((each) => nameOf(each) === name && each.metadata.labels?.[RELEASE_LABEL] === release.key)
    .map(remove);
}

/** The controller copies a Deployment's annotations to its ReplicaSets, and `kubectl rollout undo` copies them back. */
export function removeCopiedHold(replicaSet: ReplicaSet): Write[] {
  return edit(replicaSet, (draft) => annotate(draft, { [HELD_ANNOTATION]: undefined }));
}

/** Or `kubectl rollout undo` would bring back an annotation that does not know of this failure. */
function shareLastRelease({ deployment, revisions }: Scene): Write[] {
  const last = deployment.metadata.annotations?.[LAST_RELEASE_ANNOTATION];
  return revisions.flatMap((each) => edit(each, (draft) => annotate(draft, { [LAST_RELEASE_ANNOTATION]: last })));
}

function returnAllFields({ deployment, subject, revisions, switched }: Scene): Write[] {
  return [
    ...returnFields(deployment, subject.before.metadata.managedFields),
    ...returnServiceFields(subject, switched),
    ...revisions.flatMap((replicaSet) => returnFields(replicaSet)),
  ];
}

export function returnServiceFields({ services }: Subject, switched: Service[]): Write[] {
  return switched.flatMap((service) =>
    returnFields(service, services.find(({ name }) => name === nameOf(service))?.managedFields),
  );
}
