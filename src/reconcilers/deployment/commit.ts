import { klona } from 'klona/json';
import type { Verdict } from '../../health/verdict.js';
import { referencesOf } from '../../kube/config-references.js';
import type { Deployment, PodTemplate, ReplicaSet } from '../../kube/kinds.js';
import { HASH_LABEL, HELD_ANNOTATION, RELEASE_LABEL } from '../../kube/marks.js';
import { controllerOf, isObserved, referenceTo } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { annotating, edit, remove, returnFields, type Write } from '../../kube/writes.js';
import { fail, type ReconcileContext, waitFor } from '../../model/reconcile-context.js';
import type { Obstacle, Waiting } from '../../model/reconciler.js';
import { describeHold, holdOn, removeHold } from '../workload/annotations.js';
import type { InstallView } from '../workload/driver.js';
import { once } from '../workload/view.js';
import { type CandidateView, grow } from './candidate.js';
import { HANDS_OFF, patchDeployment } from './patch.js';
import { DESIRED_REPLICAS, isScaledUp, revisionOf, revisionsOf } from './revisions.js';
import { fullSize, takeAllTraffic } from './shift.js';
import { awaitLeaversDrained, shrink } from './shrinking.js';
import { CONTROLLER_BEHIND, type View } from './view.js';

const HANDING_OVER = 'handing the new pods over to the Deployment';
const TO_ORIGINALS = 'pointing the template at the original configuration';

/**
 * Makes the candidate the Deployment's newest revision, so that the pods that were tested are the ones that
 * serve. The controller takes any ReplicaSet that it owns and whose template equals its own for that revision.
 */
export function handOver(view: CandidateView, verdict: Verdict): Obstacle | undefined {
  return (
    // Old pods behind a Service that cannot be pinned keep serving, and drain one by one later.
    once(view, 'drained', () => takeAllTraffic(view, verdict) ?? awaitLeaversDrained(view, view.oldPods)) ??
    view.routes?.withdraw() ??
    once(
      view,
      'adopted',
      () => removeDuplicates(view, view.spec.template, HANDING_OVER) ?? writeTemplate(view) ?? adopt(view),
    ) ??
    once(view, 'retired', () => retireOldSide(view, verdict)) ??
    grow(view, view.replicas) ??
    verdict.obstacle
  );
}

/** If the history holds the same template, the controller would prefer that ReplicaSet to the new pods' own. */
function removeDuplicates(view: View, template: PodTemplate, why: string): Waiting | undefined {
  const wanted = fingerprint(template);
  const duplicates = view.oldSets.filter((each) => !isScaledUp(each) && fingerprint(each.spec.template) === wanted);
  return view.ctx.write(why, duplicates.map(remove));
}

function writeTemplate(view: View): Obstacle | undefined {
  const writing = patchDeployment(view, HANDING_OVER, { ...HANDS_OFF, version: view.spec }) ?? view.awaitController();
  if (writing || fingerprint(view.deployment.spec.template) === fingerprint(view.spec.template)) return writing;
  return fail({
    reason: 'TemplateAltered',
    message: 'an admission webhook changes the template on every write, so the tested pods cannot be kept',
    hint: 'Release with `rollout rolling`.',
  });
}

function adopt(view: View): Waiting | undefined {
  const numbered = revisionOf(view.candidate) === undefined ? waitFor('controller', HANDING_OVER) : undefined;
  return forgetDesiredReplicas(view, HANDING_OVER) ?? giveCandidate(view) ?? numbered;
}

/**
 * Even while paused, the controller scales every other ReplicaSet to zero once its current one is full, which
 * it reads from this annotation. In a rollback that would stop the candidate's pods while they serve.
 */
export function forgetDesiredReplicas(view: View, why: string): Waiting | undefined {
  const serving = view.oldSets.filter(
    (each) => isScaledUp(each) || each.metadata.name === view.spec.serving?.replicaSet.metadata.name,
  );
  const writes = serving.flatMap((each) => annotating(each, { [DESIRED_REPLICAS]: undefined }));
  return view.ctx.write(why, writes);
}

function giveCandidate({ candidate, deployment, ctx }: View): Waiting | undefined {
  if (!candidate) return undefined;
  const writes = edit(candidate, ({ metadata }) => {
    if (controllerOf(candidate)?.uid !== deployment.metadata.uid)
      metadata.ownerReferences = [{ ...referenceTo(deployment), controller: true }];
    delete metadata.labels?.[RELEASE_LABEL];
  });
  return ctx.write(HANDING_OVER, writes);
}

/** An autoscaler may have raised the replicas meanwhile, so the candidate's size is checked once more. */
function retireOldSide(view: CandidateView, verdict: Verdict): Obstacle | undefined {
  const stopOld = (): Obstacle | undefined => view.oldSets.map((each) => shrink(view, each, 0)).find(Boolean);
  return (
    patchDeployment(view, HANDING_OVER, { replicas: view.replicas }) ??
    view.awaitController() ??
    (view.oldSets.some(isScaledUp) ? (grow(view, fullSize(view)) ?? verdict.obstacle ?? stopOld()) : undefined) ??
    view.awaitRetired(view.oldSets)
  );
}

/**
 * The tested pods read copies of the configuration, and every later pod must read the originals. A ReplicaSet
 * keeps its pods when its template changes, so both templates are rewritten while the Deployment is paused.
 */
export function writeFinalTemplate(view: View): Obstacle | undefined {
  const { finalTemplate: template, cause } = view.spec;
  const { newSet, deployment, ctx } = view;
  if (!template) return undefined;
  return once(
    view,
    'final',
    () =>
      removeDuplicates(view, template, TO_ORIGINALS) ??
      patchDeployment(view, TO_ORIGINALS, { paused: true, version: { template, cause } }) ??
      awaitWrites(ctx, newSet && following(newSet, deployment, fingerprint(template))),
  );
}

/** The same for a Deployment that the release has created, which has one revision and nothing to give back. */
export function writeFinalTemplateOfNew(
  deployment: Deployment,
  template: PodTemplate,
  { observed, ctx, release }: InstallView,
): Waiting | undefined {
  const [current] = revisionsOf(deployment, observed.ReplicaSet ?? []);
  if (!current) return CONTROLLER_BEHIND;
  const pause = (isHeld: boolean, wanted = deployment.spec.template): Waiting | undefined => {
    const fields = { paused: isHeld || undefined, template: wanted };
    const marks = { [HELD_ANNOTATION]: isHeld ? describeHold(release.id, deployment) : undefined };
    const writes = edit(deployment, ({ spec }) => Object.assign(spec, fields), marks);
    return ctx.write(TO_ORIGINALS, writes);
  };
  if (holdOn(deployment)) return awaitWrites(ctx, following(current, deployment, undefined)) ?? pause(false);
  const originals = referencesOf(template).map(({ name }) => name);
  if (referencesOf(deployment.spec.template).some(({ name }) => !originals.includes(name)))
    return pause(true, template);
  if (!isObserved(deployment)) return CONTROLLER_BEHIND;
  return ctx.write(TO_ORIGINALS, removeHold(current)) ?? ctx.write(TO_ORIGINALS, returnFields(current));
}

/** For a run that was killed between the two templates, and then lost its record. Nothing is returned once they agree. */
export function completeFinalTemplate(deployment: Deployment, revisions: ReplicaSet[]): Write[] | undefined {
  const { paused, template } = deployment.spec;
  const current = revisions
    .filter(isScaledUp)
    .find(({ spec }) => withoutNames(spec.template) === withoutNames(template));
  if (!paused || !current || holdOn(deployment)?.template !== fingerprint(template)) return undefined;
  return following(current, deployment, fingerprint(template));
}

function withoutNames(template: PodTemplate): string {
  const anonymous = klona(template);
  for (const reference of referencesOf(anonymous)) reference.rename('');
  return fingerprint(anonymous);
}

/**
 * The next writes that give a ReplicaSet the template of its paused Deployment: none while it waits, and `undefined`
 * when done. The controller copies the hold, which names `version`, to the ReplicaSet that it takes for current.
 * Were the Deployment resumed before that, the controller would make another ReplicaSet.
 */
function following(
  replicaSet: ReplicaSet,
  { spec: { template } }: Deployment,
  version: string | undefined,
): Write[] | undefined {
  const hold = holdOn(replicaSet);
  if (fingerprint(replicaSet.spec.template) === fingerprint(template))
    return hold && hold.template === version ? undefined : [];
  const labels = {
    ...template.metadata.labels,
    [HASH_LABEL]: replicaSet.spec.template.metadata.labels[HASH_LABEL] ?? '',
  };
  return edit(replicaSet, (draft) => {
    draft.spec.template = { ...template, metadata: { ...template.metadata, labels } };
  });
}

function awaitWrites(ctx: ReconcileContext, writes: Write[] | undefined): Waiting | undefined {
  return writes && (ctx.write(TO_ORIGINALS, writes) ?? CONTROLLER_BEHIND);
}
