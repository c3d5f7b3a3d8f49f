import { z } from 'zod';
import { matches } from '../kube/selectors.js';
import { stringMap } from '../model/stored.js';
import { imageProblem } from './image.js';
import { excerpt, type FieldPath, formatPath, isMap, mismatch, type Problem, valueAt } from './manifest.js';

const LABEL_NAME = /^[a-z\d](?:[\w.-]{0,61}[a-z\d])?$/i;
const LABEL_PREFIX = /^(?=.{1,253}$)[a-z\d](?:[a-z\d-]*[a-z\d])?(?:\.[a-z\d](?:[a-z\d-]*[a-z\d])?)*$/;
const LABEL_RULE = 'up to 63 letters, digits and - _ . with a letter or digit at each end';
const API_VERSION = /^(?:[a-z\d][a-z\d.-]*\/)?[a-z\d][a-z\d-]*$/i;
const WORKLOAD = /^apps\/v1 (?:Deployment|StatefulSet|DaemonSet)$/;
const BARE_PODS = /^(?:v1 (?:Pod|ReplicationController)|apps\/v1 ReplicaSet)$/;
const TEMPLATE_LABELS = ['spec', 'template', 'metadata', 'labels'];

const requirement = z.object({
  key: z.string(),
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
  values: z.array(z.string()).optional(),
});
const labelSelector = z.object({
  matchLabels: stringMap.optional(),
  matchExpressions: z.array(requirement).optional(),
});

export const SELECTOR_REMEDY = 'give the template every label that spec.selector asks for';

type Fields = Record<string, unknown>;

/** What can be told about an object without a cluster, and what the API server lets through or words badly. */
export function* problemsOf(object: Fields): Generator<Problem> {
  yield* identityProblems(object);
  yield* metadataProblems(object, ['metadata']);
  const type = [object.apiVersion, object.kind].filter((part) => typeof part === 'string').join(' ');
  if (BARE_PODS.test(type)) {
    yield { path: ['kind'], cause: `a bare ${object.kind} cannot be rolled out; make it a Deployment` };
  }
  if (type === 'kustomize.config.k8s.io/v1beta1 Kustomization') {
    yield { path: ['kind'], cause: 'a kustomization has to be built: pass its folder to -k' };
  }
  if (type === 'v1 Secret') yield* secretProblems(object);
  if (WORKLOAD.test(type)) {
    yield* metadataProblems(object, ['spec', 'template', 'metadata']);
    yield* selectorProblems(object);
    yield* containerProblems(object, 'initContainers');
    yield* containerProblems(object, 'containers');
  }
}

function* identityProblems(object: Fields): Generator<Problem> {
  yield* textProblems(object, ['apiVersion'], (text) => (API_VERSION.test(text) ? '' : 'must be like v1 or apps/v1'));
  yield* textProblems(object, ['kind'], (text) => (/^[a-z][a-z\d-]*$/i.test(text) ? '' : 'must be one word'));
  const { metadata } = object;
  if (!isMap(metadata) && metadata != null) return;
  if (metadata?.generateName && !metadata.name) {
    const cause = 'generateName would make another object at every release; give metadata.name';
    yield { path: ['metadata', 'generateName'], cause };
  } else {
    yield* textProblems(object, ['metadata', 'name'], segmentProblem);
  }
  if (metadata?.namespace != null && metadata?.namespace !== '') {
    yield* textProblems(object, ['metadata', 'namespace'], segmentProblem);
  }
}

function segmentProblem(name: string): string {
  return /^\.\.?$|[/%\p{Cc}]/u.test(name) ? 'may not be . or .., or hold /, % or a control character' : '';
}

function* textProblems(object: Fields, path: FieldPath, check: (text: string) => string): Generator<Problem> {
  const value = valueAt(object, path);
  if (value == null || value === '') {
    const strayed = path.length > 1 && Object.hasOwn(object, path.at(-1) ?? '');
    yield { path, cause: `${formatPath(path)} is missing${strayed ? '; check the indentation' : ''}` };
  } else if (typeof value !== 'string') yield mismatch(path, 'text', value);
  else if (check(value)) yield { path, cause: `${formatPath(path)} ${check(value)}` };
}

function* metadataProblems(object: Fields, path: FieldPath): Generator<Problem> {
  const metadata = valueAt(object, path);
  if (metadata != null && !isMap(metadata)) yield mismatch(path, 'a map', metadata);
  yield* entryProblems(object, [...path, 'labels'], labelProblem);
  yield* entryProblems(object, [...path, 'annotations'], (key) => keyProblem(key.toLowerCase()));
}

/** Checks a map of strings. An empty value passes, as it does with kubectl. */
function* entryProblems(
  object: Fields,
  path: FieldPath,
  check: (key: string, value: string) => string,
): Generator<Problem> {
  const map = valueAt(object, path) ?? {};
  if (!isMap(map)) return yield mismatch(path, 'a map', map);
  for (const [key, value] of Object.entries(map)) {
    const at = [...path, key];
    const text = value ?? '';
    if (typeof text !== 'string') yield mismatch(at, 'text', text);
    else if (check(key, text)) yield { path: at, cause: `${formatPath(at)} ${check(key, text)}` };
  }
}

function keyProblem(key: string): string {
  const [name = '', prefix, ...extra] = key.split('/').reverse();
  if (extra.length === 0 && LABEL_NAME.test(name) && (prefix === undefined || LABEL_PREFIX.test(prefix))) return '';
  return `is not a valid key: after an optional prefix such as example.com/, it takes ${LABEL_RULE}`;
}

function labelProblem(key: string, value: string): string {
  return keyProblem(key) || (value === '' || LABEL_NAME.test(value) ? '' : `has an invalid value: use ${LABEL_RULE}`);
}

function* secretProblems(object: Fields): Generator<Problem> {
  yield* entryProblems(object, ['stringData'], () => '');
  yield* entryProblems(object, ['data'], (_key, value) =>
    z.base64().safeParse(value.replace(/[\r\n]/g, '')).success ? '' : 'is not base64; plain text goes in stringData',
  );
}

function* selectorProblems(object: Fields): Generator<Problem> {
  yield* entryProblems(object, ['spec', 'selector', 'matchLabels'], labelProblem);
  // Other shapes are reported above, or by the API server.
  const selector = labelSelector.safeParse(valueAt(object, ['spec', 'selector'])).data;
  const labels = valueAt(object, TEMPLATE_LABELS) ?? {};
  if (selector && stringMap.safeParse(labels).success && !matches(selector, labels as Record<string, string>)) {
    yield { path: TEMPLATE_LABELS, cause: `the selector does not match the template's labels; ${SELECTOR_REMEDY}` };
  }
}

function* containerProblems(object: Fields, list: string): Generator<Problem> {
  const path = ['spec', 'template', 'spec', list];
  const containers = valueAt(object, path) ?? [];
  if (!Array.isArray(containers)) return yield mismatch(path, 'a list', containers);
  for (const [index, container] of containers.entries()) {
    const at = [...path, index, 'image'];
    const image = valueAt(container, ['image']);
    if (!isMap(container)) yield mismatch([...path, index], 'a map', container);
    else if (typeof image === 'string') {
      const problem = imageProblem(image);
      // Credentials pasted in front of a host are not repeated.
      const shown = excerpt(image.slice(0, 1024).replace(/[^/]*@(?=[^@]*\/)/, '***@'));
      if (problem) yield { path: at, cause: `"${shown}" is not an image reference: ${problem}` };
    } else if (image != null) yield mismatch(at, 'text', image);
  }
}
