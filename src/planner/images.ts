import { typeOf } from '../apply/order.js';
import type { Container, Draft, PodSpec } from '../kube/kinds.js';
import { isWorkload, titleOf } from '../kube/objects.js';
import { containersOf } from '../kube/pods.js';
import { assignImages, type ImageChange, splitImage } from '../manifests/image.js';
import { valueAt } from '../manifests/manifest.js';
import { Refusal } from '../refusal.js';

export const CRON_JOBS = { apiVersion: 'batch/v1', plural: 'cronjobs' };

export function podSpecOf(object: Draft): PodSpec | undefined {
  const holder = typeOf(object) === 'batch/CronJob' ? valueAt(object, ['spec', 'jobTemplate']) : object;
  const runsPods = isWorkload(object) || holder !== object || typeOf(object) === 'batch/Job';
  const spec = runsPods ? valueAt(holder, ['spec', 'template', 'spec']) : undefined;
  return Array.isArray(valueAt(spec, ['containers'])) ? (spec as PodSpec) : undefined;
}

/** Gives one workload its images, and returns them by container. */
export function setImages(object: Draft, changes: ImageChange[]): Record<string, string> {
  const spec = podSpecOf(object);
  if (!spec) return {};
  const images = assignImages(changes, spec, titleOf(object));
  for (const container of containersOf(spec))
    if (Object.hasOwn(images, container.name)) container.image = images[container.name];
  return images;
}

function containersIn(object: Draft): Container[] {
  return containersOf(podSpecOf(object) ?? { containers: [] });
}

/** Whether it runs the image's repository, in the container that the change names, if it names one. */
export function takesImage(object: Draft, change: ImageChange): boolean {
  const { repository } = splitImage(change.image);
  return containersIn(object).some(
    ({ name, image = '' }) =>
      name === (change.container ?? name) && splitImage(String(image)).repository === repository,
  );
}

/** Among several objects, an image goes to those that run its repository, CronJobs too. A container's name narrows that. */
export function changesByObject(objects: Draft[], changes: ImageChange[]): Map<Draft, ImageChange[]> {
  const runners = objects.filter(podSpecOf);
  const workloads = runners.filter(isWorkload);
  const chosen = new Map<Draft, ImageChange[]>();
  for (const change of changes) {
    const running = runners.filter((object) => takesImage(object, change));
    const named = runners.filter((object) => containersIn(object).some(({ name }) => name === change.container));
    const takers = running.length > 0 ? running : [named, workloads].find(({ length }) => length === 1);
    if (!takers) {
      const remedy =
        workloads.length > 0 ? 'Name the workload that it is for as the target.' : 'They hold no workload.';
      throw new Refusal(
        'AmbiguousContainer',
        `No container in the manifests runs the repository of ${change.image}. ${remedy}`,
      );
    }
    for (const object of takers) chosen.set(object, [...(chosen.get(object) ?? []), change]);
  }
  return chosen;
}

/** By workload and container, as in `deployment/web/app`. */
export function imagesAmong(objects: Draft[]): Record<string, string> {
  return Object.fromEntries(
    objects
      .filter(isWorkload)
      .flatMap((object) => containersIn(object).map(({ name, image = '' }) => [`${titleOf(object)}/${name}`, image])),
  );
}
