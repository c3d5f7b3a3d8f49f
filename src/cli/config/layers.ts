import { chartOptions } from '../../manifests/charts/options.js';
import { flagName } from '../../model/options.js';
import { RIVALS, type Value } from './keys.js';

/** Values by key, from one part of the file. */
export type Layer = Record<string, Value>;

const MANIFESTS = ['filename', 'kustomize', 'recursive'];
const CHART = [...Object.keys(chartOptions.shape).map((key) => flagName(key).slice(2)), 'no-hooks', 'check-helm-test'];
const CHANGE = [...MANIFESTS, ...CHART, 'image', 'with'];

/**
 * A command line that says what to release must not release more. The file's change was written for the file's
 * target, and its image for its manifests. Only `--image` adds to the file, as it adds to `-f`.
 */
const HIDDEN_BY_FLAG: Record<string, string[]> = {
  target: CHANGE,
  selector: CHANGE,
  filename: [...CHANGE, 'target', 'selector'],
  kustomize: [...CHANGE, 'target', 'selector'],
  chart: [...MANIFESTS, 'image', 'with', 'target', 'selector'],
  app: ['target', 'selector', 'with'],
  with: [...CHANGE, 'app'],
  'all-namespaces': ['target', 'selector', 'app', 'id', 'watch'],
};

/** What is left of the file once the keys that were typed have won. A section wins over the top level. */
export function underFlags(typed: string[], section: Layer, general: Layer): Layer {
  const file = { ...without(general, hiddenBy(Object.keys(section))), ...section };
  const left = without(file, [
    ...hiddenBy(typed),
    ...typed.flatMap((name) => HIDDEN_BY_FLAG[name] ?? []),
    ...(hidesApp(typed, file) ? ['app'] : []),
  ]);
  // An empty list is how a section takes back what the top level gives.
  const given = Object.fromEntries(Object.entries(left).filter(([, value]) => !Array.isArray(value) || value.length));
  if ('app' in given)
    return without(given, 'image' in given || typed.includes('image') ? ['selector'] : ['selector', 'target']);
  if (!(hasManifests(given) && 'selector' in given)) return given;
  // The two do not go together. Side by side in the file, the selector is for the commands that take no manifests.
  return without(given, 'selector' in section && !hasManifests(section) ? MANIFESTS : ['selector']);
}

/** Other manifests than the file's would have its app prune the rest. A target is meant alone, unless it gets an image. */
function hidesApp(typed: string[], file: Layer): boolean {
  if (typed.includes('filename') || typed.includes('kustomize')) return hasManifests(file);
  return typed.includes('selector') || (typed.includes('target') && !typed.includes('image'));
}

function hasManifests(layer: Layer): boolean {
  return 'filename' in layer || 'kustomize' in layer || 'chart' in layer;
}

export function without(layer: Layer, names: string[]): Layer {
  return Object.fromEntries(Object.entries(layer).filter(([name]) => !names.includes(name)));
}

export function holdsChange(layer: Layer): boolean {
  return ['filename', 'kustomize', 'chart', 'image', 'with'].some((name) => name in layer);
}

function hiddenBy(names: string[]): string[] {
  return [...names, ...RIVALS.filter((pair) => pair.some((name) => names.includes(name))).flat()];
}
