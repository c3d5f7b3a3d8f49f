import type { PodSpec } from '../kube/kinds.js';
import { containersOf } from '../kube/pods.js';
import { Refusal, suggest } from '../refusal.js';

const LONGEST_NAME = 255;
const LONGEST_ARGUMENT = 1024;
const HOST = /^(?:[a-z\d](?:[a-z\d-]*[a-z\d])?(?:\.[a-z\d](?:[a-z\d-]*[a-z\d])?)*|\[[a-f\d:]+\])(?::\d+)?$/i;
const PATH_PART = /^[a-z\d]+(?:(?:\.|__?|-+)[a-z\d]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^(?:sha256:[a-f\d]{64}|sha384:[a-f\d]{96}|sha512:[a-f\d]{128})$/;

export interface ImageReference {
  /** With Docker Hub's short forms spelled out, so that two ways to write one repository are equal. */
  repository: string;
  tag?: string;
  digest?: string;
}

/** One `--image [CONTAINER=]REF`. */
export interface ImageChange {
  container?: string;
  image: string;
}

export function splitImage(reference: string): ImageReference {
  const [, name = '', tag, digest] = /^([^@]*?)(?::([^:/@]*))?(?:@(.*))?$/s.exec(reference) ?? [];
  const [first = '', ...rest] = name.split('/');
  const hasHost = rest.length > 0 && (/[.:A-Z]/.test(first) || first === 'localhost');
  const host = hasHost && first !== 'index.docker.io' ? first : 'docker.io';
  const path = hasHost ? rest.join('/') : name;
  return { repository: `${host}/${host === 'docker.io' && !path.includes('/') ? 'library/' : ''}${path}`, tag, digest };
}

/** What is wrong with a reference, if anything. The API server takes any text, and only the kubelet objects. */
export function imageProblem(reference: string): string | undefined {
  if (reference === '') return 'it is empty; is a variable unset?';
  if (reference.length > LONGEST_ARGUMENT) return `it is longer than ${LONGEST_ARGUMENT} characters`;
  if (/\s/.test(reference)) return 'it holds white space';
  if (reference.includes('://')) return 'leave out the scheme';
  const { repository, tag, digest } = splitImage(reference);
  const [host = '', ...path] = repository.split('/');
  if (repository.length > LONGEST_NAME) return `the name is longer than ${LONGEST_NAME} characters`;
  if (!HOST.test(host)) return `"${host}" is not a registry's host`;
  if (path.some((part) => /[A-Z]/.test(part))) return 'the repository must be lower case';
  if (!path.every((part) => PATH_PART.test(part)))
    return 'the repository takes letters and digits, joined by . _ - or /';
  if (tag === '') return 'the tag is empty; is a variable unset?';
  if (tag !== undefined && !TAG.test(tag))
    return 'a tag is up to 128 letters, digits and _ . -, and starts with neither . nor -';
  if (digest !== undefined && !DIGEST.test(digest)) return 'a digest is sha256: and 64 hexadecimal digits';
  return undefined;
}

export function parseImageChange(argument: string): ImageChange {
  const [, container, image = ''] = /^(?:([^=]*)=)?(.*)$/s.exec(argument) ?? [];
  const problem = container === '' ? 'the container before = is missing' : imageProblem(image);
  if (problem === undefined) return { container, image };
  // Credentials pasted in front of a host are not repeated.
  const shown = JSON.stringify(argument.slice(0, 200).replace(/[^/=]*@(?=[^@]*\/)/, '***@'));
  throw new Refusal(
    'InvalidImage',
    `--image ${shown} is not an image reference: ${problem}${problem.endsWith('?') ? '' : '.'}`,
  );
}

/** Whether the tag is one that people push again and again. */
export function hasMovingTag(reference: string): boolean {
  const { tag = 'latest', digest } = splitImage(reference);
  return digest === undefined && (!/\d/.test(tag) || /latest/.test(tag));
}

/**
 * The new image of each container that the changes concern. An unnamed image goes to the containers that
 * run its repository, or else to the only container.
 */
export function assignImages(changes: ImageChange[], pod: PodSpec, workload: string): Record<string, string> {
  const all = containersOf(pod);
  const names = all.map(({ name }) => name);
  const assigned = new Map<string, string>();
  for (const { container, image } of changes) {
    if (container !== undefined && !names.includes(container)) {
      throw new Refusal(
        'ContainerNotFound',
        `${workload} has no container "${container}". ${suggest(container, names)}`,
      );
    }
    const { repository } = splitImage(image);
    const running = all.filter((each) => splitImage(each.image ?? '').repository === repository);
    const guessed = running.length === 0 && pod.containers.length === 1 ? pod.containers : running;
    const chosen = container === undefined ? guessed.map(({ name }) => name) : [container];
    if (chosen.length === 0) {
      const choices = `Write --image CONTAINER=${image}, with one of: ${names.join(', ')}.`;
      throw new Refusal(
        'AmbiguousContainer',
        `No container of ${workload} runs the repository of ${image}. ${choices}`,
      );
    }
    for (const name of chosen) {
      if ((assigned.get(name) ?? image) !== image) {
        const both = `${assigned.get(name)} and ${image}`;
        throw new Refusal('AmbiguousContainer', `Container "${name}" of ${workload} is given two images: ${both}.`);
      }
      assigned.set(name, image);
    }
  }
  return Object.fromEntries(assigned);
}
