import { annotate, type Deployment, nameOf, titleOf } from '../kube/objects.js';
import { needsOf } from '../kube/rights.js';
import { commit, stage } from '../plan/steps.js';
import { Refusal } from '../refusal.js';
import { rightsFor } from '../workloads/deployment/interests.js';
import type { Subject } from '../workloads/deployment/state.js';
import { type Match, matchPair } from '../workloads/pair/match.js';
import { initialPairMemory } from '../workloads/pair/member.js';
import { endsOn, liveServices, preparePair, withContainersOf } from '../workloads/pair/prepare.js';
import type { Surroundings } from '../workloads/surroundings.js';
import { CHANGE_CAUSE, fingerprint, imagesOf } from '../workloads/template.js';
import { withOriginals } from './configuration.js';
import { type Part, partsFor, type Terms } from './parts.js';
import { check, type Wish, type WorkloadWish, wishFor } from './wish.js';

interface DeploymentWish extends WorkloadWish {
  live?: Deployment;
  wanted: Deployment;
  stored: Deployment;
}

/** One part moves the pods of both. What else a manifest changes in the second is a plain object's part. */
export async function partsForPair(around: Surroundings, first: Deployment, wish: Wish, terms: Terms): Promise<Part[]> {
  const asked = wish as DeploymentWish;
  const second = withReplicas(asked, asked.live?.spec.replicas ?? 0);
  const match = matchPair(first, second.stored, await around.services(first.metadata.namespace));
  const isSwitch = endsOn(terms) === 'second';
  const promotion = promotionOf(first, second);
  if (!isSwitch) await check(around.client, promotion);
  else promotion.stored = promotion.wanted;

  // With this plan each Deployment is checked and described, and gets no candidate.
  const alone = { ...terms, plan: [commit()], services: [] };
  const [ofFirst, ofSecond] = await Promise.all([partsFor(around, promotion, alone), partsFor(around, second, alone)]);
  const [firstPods, secondPods] = [ofFirst.at(-1) as Part, ofSecond.at(-1) as Part];
  if (!terms.isReplacing) {
    if (!isSwitch && runsAlready(first, promotion)) return partsFor(around, wishFor(first), alone);
    if (hasMovedOn(first, second, match, terms)) {
      if (isSwitch && secondPods.state !== 'changed') return ofSecond;
      throw wrongWayRound(first, second.stored);
    }
  }

  const sides = {
    first: firstPods.subject as Subject,
    second: second.live ? (secondPods.subject as Subject) : subjectOfNew(second.stored),
    draft: second.live ? undefined : second.wanted,
    secondReplicas: asked.stored.spec.replicas,
  };
  const { subject, warnings } = await preparePair(around, sides, match, terms);
  const running = imagesOf(first.spec.template);
  const images = Object.entries(imagesOf(second.stored.spec.template)).filter(([key, image]) => running[key] !== image);
  const pair: Part = {
    ...firstPods,
    subject,
    state: 'changed',
    entry: {
      ...firstPods.entry,
      role: 'pair',
      second: nameOf(second.stored),
      images: { ...Object.fromEntries(images), ...second.images },
      fingerprint: isSwitch || firstPods.state !== 'changed' ? undefined : firstPods.entry.fingerprint,
      memory: initialPairMemory(subject),
    },
    summary: firstPods.summary && { ...firstPods.summary, actualWeight: 0 },
    diff: [...secondPods.diff, ...(isSwitch ? selectorDiffs(subject.switched, match) : firstPods.diff)],
    needs: [...needsOf(rightsFor([stage()])), ...secondPods.needs],
    templates: [...firstPods.templates, ...secondPods.templates],
    warnings: async () => warnings,
  };
  return [...ofSecond.slice(0, -1), pair];
}

/** The release sizes the second, whatever its manifest says. */
function withReplicas(wish: DeploymentWish, replicas: number): DeploymentWish {
  const sized = (deployment: Deployment): Deployment => ({ ...deployment, spec: { ...deployment.spec, replicas } });
  return { ...wish, wanted: sized(wish.wanted), stored: sized(wish.stored) };
}

function promotionOf(first: Deployment, { stored }: DeploymentWish): WorkloadWish {
  const wish = wishFor(first);
  wish.wanted.spec.template = withContainersOf(first.spec.template, stored.spec.template);
  annotate(wish.wanted, { [CHANGE_CAUSE]: stored.metadata.annotations?.[CHANGE_CAUSE] });
  return wish;
}

/** An earlier promotion may have left the first reading a copy of what the second's manifest names. */
function runsAlready({ spec }: Deployment, { stored }: WorkloadWish): boolean {
  return [spec.template, withOriginals(spec.template)].map(fingerprint).includes(fingerprint(stored.spec.template));
}

/** Whether the second is the one that serves. */
function hasMovedOn(first: Deployment, { live }: DeploymentWish, match: Match, { services }: Terms): boolean {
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

function subjectOfNew(before: Deployment): Subject {
  const cause = before.metadata.annotations?.[CHANGE_CAUSE];
  return { before, template: before.spec.template, cause, services: [], addOnly: false, policyKeys: [] };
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
