import { z } from 'zod';
import type { checkTimeout } from '../gates/catalog.js';
import type { gates } from '../gates/checks/index.js';
import type { Gate } from '../gates/gate.js';
import { guardOptions } from '../guard/options.js';
import { quietly } from '../kube/errors.js';
import { SILENT } from '../kube/log.js';
import { chartOptions, revisionOptions } from '../manifests/charts/options.js';
import type { ReleaseEvent } from '../model/events.js';
import { parseOptions } from '../model/options.js';
import { type Result, refused } from '../model/result.js';
import type { RouterPlugin } from '../model/router-plugin.js';
import { settings } from '../model/settings.js';
import type { Strategy } from '../model/strategy.js';
import { Refusal, suggest } from '../refusal.js';
import { clusterOptions } from './cluster-options.js';
import { builtIn, withPlugins } from './registry.js';
import { run } from './run.js';
import type { Status } from './status.js';
import { watchOptions } from './watch-options.js';

const texts = z.union([z.string().transform((one) => [one]), z.array(z.string())]);
const where = z
  .object({
    ...{ target: z.string(), selector: z.string(), app: z.string(), id: z.string() },
    ...{ namespace: z.string(), context: texts, kubeconfig: z.string() },
  })
  .partial();
const what = z
  .object({
    ...{ image: texts, filename: texts, recursive: z.boolean(), with: z.string(), service: texts },
    ...{ kustomize: texts, wait: z.boolean(), prune: z.boolean(), allowPruneAll: z.boolean() },
    ...{ message: z.string(), replace: z.boolean(), dryRun: z.boolean(), allowGitops: z.boolean() },
  })
  .partial();

/** By command, the options that no other has. */
const OWN_OPTIONS: Record<string, z.ZodObject | undefined> = {
  promote: z.object({ now: z.boolean().optional(), detach: z.boolean().optional() }),
  status: z.object({ check: z.boolean().optional() }),
  watch: watchOptions,
};

/** The options of all of these gates together. */
type OptionsOf<Gates extends readonly Gate[]> = Gates extends readonly [
  infer First extends Gate,
  ...infer Rest extends Gate[],
]
  ? Partial<z.input<First['options']>> & OptionsOf<Rest>
  : unknown;

/** The command's flags, in camel case. `rollout.yaml` is not read. */
export interface Options extends z.input<typeof where> {
  /** Rolls the release back. The promise resolves once that has ended. */
  signal?: AbortSignal;
  /** What it throws is ignored, since it must not stop a release half-way. */
  onEvent?(event: ReleaseEvent): void;
  /** Routers of your own, for `route`. */
  routers?: readonly RouterPlugin[];
}

type Settings = Partial<z.input<typeof settings>>;

export type RunOptions<Gates extends readonly Gate[] = []> = Options &
  Settings &
  Partial<z.input<typeof clusterOptions> & z.input<typeof checkTimeout>> &
  OptionsOf<[...typeof gates, ...Gates]> & {
    /** Gates of your own, whose options go beside the others. */ gates?: Gates;
  };

export type ReleaseOptions<Own extends z.ZodObject, Gates extends readonly Gate[] = []> = RunOptions<Gates> &
  z.input<typeof what> &
  Partial<z.input<typeof chartOptions> & z.input<typeof revisionOptions>> &
  Partial<z.input<typeof guardOptions> & z.input<Own>>;

/** Runs a release to its end or its first pause. Like the functions below, it never rejects, prints or exits. */
export function release<Own extends z.ZodObject, const Gates extends readonly Gate[] = []>(
  strategy: Strategy<Own>,
  options: ReleaseOptions<Own, Gates>,
): Promise<Result> {
  return call(strategy as unknown as Strategy, options);
}

export function promote<const Gates extends readonly Gate[] = []>(
  options: RunOptions<Gates> & { now?: boolean; detach?: boolean },
): Promise<Result> {
  return call('promote', options);
}

export function pauseRelease(options: Options & Settings): Promise<Result> {
  return call('pause', options);
}

/** `signal` ends the watch, and leaves the release as it is. */
export function watch<const Gates extends readonly Gate[] = []>(
  options: RunOptions<Gates> & Partial<z.input<typeof watchOptions>>,
): Promise<Result> {
  return call('watch', options);
}

export function resume<const Gates extends readonly Gate[] = []>(options: RunOptions<Gates>): Promise<Result> {
  return call('resume', options);
}

export function abort(options: Options & Settings): Promise<Result> {
  return call('abort', options);
}

export function status(options: Options & { check?: boolean }): Promise<Result & Partial<Status>> {
  return call('status', options) as Promise<Result & Partial<Status>>;
}

async function call(command: string | Strategy, options: Options & { gates?: readonly Gate[] }): Promise<Result> {
  const { signal = new AbortController().signal, onEvent, gates: own = [], routers = [], ...given } = options ?? {};
  const emit = (event: ReleaseEvent): void => quietly(() => onEvent?.(structuredClone(event)));
  try {
    const strategy = typeof command === 'string' ? undefined : command;
    const isPlugin = typeof command !== 'string' && !builtIn.strategies.includes(command);
    const registry = withPlugins([...own, ...routers, ...(isPlugin ? [command] : [])]);
    const ofCommand = (typeof command === 'string' && OWN_OPTIONS[command]) || z.object({});
    const schemas = [where, settings, clusterOptions, registry.gates.options, ofCommand];
    checkKnown(
      Object.keys(given),
      strategy ? [...schemas, what, chartOptions, revisionOptions, guardOptions, strategy.options] : schemas,
    );
    parseOptions(ofCommand, given);
    const { target, ...common } = parseOptions(where.extend(what.shape), given);
    const request = {
      name: strategy?.name ?? String(command),
      words: target === undefined ? [] : [target],
      options: { ...(given as Record<string, unknown>), ...common },
    };
    return await run(request, registry, { log: SILENT, emit, signal });
  } catch (error) {
    return refused(error, signal);
  }
}

/** A mistyped gate would otherwise be a release without it. */
function checkKnown(keys: string[], schemas: z.ZodObject[]): void {
  const known = schemas.flatMap(({ shape }) => Object.keys(shape));
  const unknown = keys.find((key) => !known.includes(key));
  if (unknown) throw new Refusal('InvalidOption', `There is no option "${unknown}". ${suggest(unknown, known)}`);
}
