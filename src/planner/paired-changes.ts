import type { ClusterReader } from '../apply/cluster-reader.js';
import type { Deployment } from '../kube/kinds.js';
import { annotate, nameOf, titleOf } from '../kube/objects.js';
import { CHANGE_CAUSE, fingerprint, imagesOf, versionIn } from '../kube/pod-template.js';
import { commit, stage } from '../model/steps.js';
import { needsFor } from '../reconcilers/deployment/driver.js';
import type { Spec } from '../reconcilers/deployment/state.js';
import { type Match, matchPair } from '../reconcilers/paired-deployments/match.js';
import { endsOn, liveServices, preparePair, withContainersOf } from '../reconcilers/paired-deployments/prepare.js';
import { initialPairMemory } from '../reconcilers/paired-deployments/state.js';
import { Refusal } from '../refusal.js';
import { withOriginals } from './configuration.js';
import { check, type DesiredObject, type DesiredWorkload, desiredObjectFor } from './desired-object.js';
import { type PlannedChange, planChanges, type Terms } from './planned-changes.js';

interface DesiredDeployment extends DesiredWorkload {
  live?: Deployment;
  wanted: Deployment;
  stored: Deployment;
}

/** One change moves the pods of both. What else a manifest changes in the second is changed as in a plain object. */
export async function planPairChanges(
  reader: ClusterReader,
  first: Deployment,
  desired: DesiredObject,
  terms: Terms,
): Promise<PlannedChange[]> {
  const asked = desired as DesiredDeployment;
  const second = withReplicas(asked, asked.live?.spec.replicas ?? 0);
  const match = matchPair(first, second.stored, await reader.services(first.metadata.namespace));
  const isSwitch = endsOn(terms) === 'second';
  const promotion = promotionOf(first, second);
  if (!isSwitch) await check(reader.client, promotion);
  else promotion.stored = promotion.wanted;

  // With this plan each Deployment is checked and described, and gets no candidate.
  const alone = { ...terms, plan: [commit()], services: [] };
  const [ofFirst, ofSecond] = await Promise.all([
    planChanges(reader, promotion, alone),
    planChanges(reader, second, alone),
  ]);
  const [firstPods, secondPods] = [ofFirst.at(-1) as PlannedChange, ofSecond.at(-1) as PlannedChange];
  if (!terms.isReplacing) {
    if (!isSwitch && runsAlready(first, promotion)) return planChanges(reader, desiredObjectFor(first), alone);
    if (hasMovedOn(first, second, match, terms)) {
      if (isSwitch && secondPods.state !== 'changed') return ofSecond;
      throw wrongWayRound(first, second.stored);
    }
  }

  const deployments = {
    first: firstPods.spec as Spec,
    second: second.live ? (secondPods.spec as Spec) : specOfNew(second.stored),
    draft: second.live ? undefined : second.wanted,
    secondReplicas: asked.stored.spec.replicas,
  };
  const { spec, warnings } = await preparePair(reader, deployments, match, terms);
  const running = imagesOf(first.spec.template);
  const images = Object.entries(imagesOf(second.stored.spec.template)).filter(([key, image]) => running[key] !== image);
  const pair: PlannedChange = {
    ...firstPods,
    spec,
    state: 'changed',
    entry: {
      ...firstPods.entry,
      role: 'pair',
      second: nameOf(second.stored),
      images: { ...Object.fromEntries(images), ...second.images },
      fingerprint: isSwitch || firstPods.state !== 'changed' ? undefined : firstPods.entry.fingerprint,
      memory: initialPairMemory(spec),
    },
    summary: firstPods.summary && { ...firstPods.summary, actualWeight: 0 },
    diff: [...secondPods.diff, ...(isSwitch ? selectorDiffs(spec.switched, match) : firstPods.diff)],
    needs: [...needsFor([stage()]), ...secondPods.needs],
    templates: [...firstPods.templates, ...secondPods.templates],
    warnings: async () => warnings,
  };
  return [...ofSecond.slice(0, -1), pair];
}

/** The release sizes the second, whatever its manifest says. */
function withReplicas(desired: DesiredDeployment, replicas: number): DesiredDeployment {
  const sized = (deployment: Deployment): Deployment => ({ ...deployment, spec: { ...deployment.spec, replicas } });
  return { ...desired, wanted: sized(desired.wanted), stored: sized(desired.stored) };
}

function promotionOf(first: Deployment, { stored }: DesiredDeployment): DesiredWorkload {
  const desired = desiredObjectFor(first);
  desired.wanted.spec.template = withContainersOf(first.spec.template, stored.spec.template);
  annotate(desired.wanted, { [CHANGE_CAUSE]: stored.metadata.annotations?.[CHANGE_CAUSE] });
  return desired;
}

/** An earlier promotion may have left the first reading a copy of what the second's manifest names. */
function runsAlready({ spec }: Deployment, { stored }: DesiredWorkload): boolean {
  return [spec.template, withOriginals(spec.template)].map(fingerprint).includes(fingerprint(stored.spec.template));
}

/** Whether the second is the one that serves. */
function hasMovedOn(first: Deployment, { live }: DesiredDeployment, match: Match, { services }: Terms): boolean {
  const named = match.onSecond.map(nameOf);
  if (services.length > 0 ? services.every((name) => named.includes(name)) : liveServices(match).length === 0)
    return true;
  const isShared = liveServices(match).every(({ spec }) => spec.selector?.[match.label.key] === undefined);
  return isShared && first.spec.replicas === 0 && (live?.spec.replicas ?? 0) > 0;
}

function wrongWayRound(first: Deployment, second: Deployment): Refusal {
  return new Refusal(
    'SecondIsLive',
    `The traffic goes to ${titleOf(second)}, and none to ${titleOf(first)}. Name ${nameOf(second)} as the target, and give the new version to ${nameOf(first)}.`,
  );
}

function specOfNew(before: Deployment): Spec {
  return { before, ...versionIn(before), services: [], addOnly: false, policyKeys: [] };
}

function selectorDiffs(switched: { name: string; selector: object }[], { label }: Match): string[] {
  return switched
    .filter(({ selector }) => label.key in selector)
    .flatMap(({ name }) => [
      `--- service/${name} (live)`,
      `+++ service/${name} (wanted)`,
      '   selector:',
      `-    ${label.key}: ${label.first}`,
      `+    ${label.key}: ${label.second}`,
    ]);
}
