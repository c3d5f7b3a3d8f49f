import { z } from 'zod';
import { recreate } from '../../strategies/recreate.js';
import { rolling } from '../../strategies/rolling.js';
import type { Session } from '../engine/session.js';
import { guardOptions } from '../guard/options.js';
import { type Kind, RESOURCES } from '../kube/kinds.js';
import { chartOptions, revisionOptions } from '../manifests/charts/options.js';
import { parseImageChange } from '../manifests/image.js';
import type { ManifestObject } from '../manifests/manifest.js';
import { parseTarget, type Target } from '../manifests/target.js';
import { checkAppName } from '../model/app.js';
import { flagName, parseOptions, revision } from '../model/options.js';
import type { Result } from '../model/result.js';
import { settings } from '../model/settings.js';
import type { Strategy } from '../model/strategy.js';
import type { CommandArgs, ReleaseArgs } from '../planner/args.js';
import type { Change } from '../planner/change.js';
import { invalidManifests } from '../planner/desired-state.js';
import { resolveTarget } from '../planner/target.js';
import { Refusal } from '../refusal.js';
import { routers } from '../routers/registry.js';
import { abort } from './abort.js';
import { follow } from './follow.js';
import { history } from './history.js';
import { isolate } from './isolate.js';
import { overview } from './overview.js';
import { pause } from './pause.js';
import { proceed } from './promote.js';
import { besidePlugins, type Registry } from './registry.js';
import { release } from './release.js';
import type { Options, Request } from './request.js';
import { revise } from './revise.js';
import { status } from './status.js';
import { switchService } from './switch.js';
import { watch } from './watch.js';
import { watchOptions } from './watch-options.js';

const ID = /^[\w][\w.-]{0,62}$/;
const LONGEST_MESSAGE = 4096;
const revisions = z.object({ revision: revision.optional(), toRevision: revision.optional() });

type Run = (session: Session) => Promise<Result>;

export interface Work {
  run: Run;
  /** With several clusters: it succeeds in all or in none, is done in each by itself, or is refused. */
  across: 'all' | 'each' | 'none';
  /** The same as a dry run. */
  dryRun?: Run;
  /** Those that the manifests' objects name, with `undefined` for the context's own. */
  namespaces?: (string | undefined)[];
}

/** Checks all that needs no cluster, and returns the work that does. */
export async function workFor(request: Request, { strategies, gates }: Registry, signal: AbortSignal): Promise<Work> {
  const { name, options: flags } = request;
  const inUse = strategies.filter((each) => each.name === name || name === 'undo' || name === 'restart');
  const own = besidePlugins(flags, { strategies: inUse, gates });
  checkFlags(own);
  if (name === 'isolate' || name === 'switch') return { run: byHand(request), across: 'none' };
  const args: CommandArgs = { target: targetOf(request, strategies), id: flags.id, options: flags };
  const numbers = parseOptions(revisions, flags);
  switch (name) {
    case 'promote':
    case 'resume':
      return {
        run: async (session) => proceed(session, await withItsGates(session, args, flags), name),
        across: 'all',
      };
    case 'abort':
      return { run: (session) => abort(session, args), across: 'each' };
    case 'pause':
      return { run: (session) => pause(session, args), across: 'each' };
    case 'watch': {
      const { every: everyMs, once } = parseOptions(watchOptions, own);
      return {
        run: async (session) => watch(session, { ...(await withItsGates(session, args, flags)), everyMs, once }),
        across: 'each',
      };
    }
    case 'status':
      return { run: statusRun(request, args), across: 'each' };
    case 'history':
      return { run: (session) => history(session, args, numbers.revision || undefined), across: 'each' };
    case 'undo':
    case 'restart': {
      const change =
        name === 'undo'
          ? { undo: { revision: numbers.toRevision || undefined }, ...appChangeOf(own) }
          : { restart: true };
      const strategy = chosenStrategy(flags, strategies);
      return starting(args, flags, { images: [], ...change }, (session, given) =>
        revise(session, { ...given, strategy }, { rolling, recreate }),
      );
    }
  }
  const strategy = strategies.find((each) => each.name === name) as Strategy;
  parseOptions(strategy.options, flags);
  const change = await readChange(own, signal);
  return starting(args, flags, change, (session, given) => release(session, { ...given, strategy }));
}

/** Beside an app, a target can only say which of its workloads gets `--image`. */
function targetOf({ name, words, options: { selector, app } }: Request, strategies: Strategy[]): Target {
  const target = parseTarget(words, selector);
  const takesTarget = selector === undefined && strategies.some((each) => each.name === name);
  if (app !== undefined && (selector ?? target.name) !== undefined && !takesTarget)
    throw new Refusal(
      'InvalidTarget',
      `--app is about the whole app, so \`${name}\` takes no ${selector === undefined ? 'target' : '--selector'} with it.`,
    );
  return { ...target, app };
}

/** The app's namespace is known once the cluster is. */
function appChangeOf(flags: Options): Pick<Change, 'app' | 'waits'> {
  const { app: name, wait, prune = true, allowPruneAll = false } = flags;
  const options = parseOptions(revisionOptions, { historyMax: process.env.HELM_MAX_HISTORY || undefined, ...flags });
  if (name !== undefined)
    return { app: { name, namespace: '', prunes: prune, mayPruneAll: allowPruneAll, options }, waits: true };
  refuseStray(Object.keys(revisionOptions.shape), flags, 'goes with --app');
  if (allowPruneAll)
    throw new Refusal('InvalidOption', '--allow-prune-all goes with --app; without it nothing is pruned.');
  return { waits: wait };
}

/**
 * The gates that a release began with win over the file's top level now, as they did then. The record has most of
 * them. Those that it does not keep, such as commands, come from the section that gave them.
 */
async function withItsGates(session: Session, args: CommandArgs, { sections = {} }: Options): Promise<CommandArgs> {
  const gatesIn = (section: Record<string, unknown> = {}): [string, unknown][] =>
    Object.entries(section).filter(([key]) => session.gates.knows(key));
  if (Object.values(sections).flatMap(gatesIn).length === 0) return args;
  const state = (await resolveTarget(session, args.target, args.id)).record?.state;
  if (!state) return args;
  const given = gatesIn(sections[state.command ?? state.strategy]);
  const gates = given.map(([key, value]) => [key, state.gates?.withheld.includes(key) ? value : undefined]);
  return { ...args, options: { ...args.options, ...Object.fromEntries(gates) } };
}

function byHand({ name, words, options: flags }: Request): Run {
  const direct = { timeoutMs: parseOptions(settings, flags).timeout, dryRun: flags.dryRun ?? false };
  if (name === 'isolate') {
    const pod = nameIn(words[0], /^(pods?|po)\//, 'pod');
    return (session) => isolate(session, { ...direct, pod });
  }
  const [service, label] = [nameIn(words[0], /^(services?|svc)\//, 'Service'), labelIn(words[1])];
  return (session) => switchService(session, { ...direct, service, label, allowGitops: flags.allowGitops ?? false });
}

function statusRun(
  { words, options: { allNamespaces, watch, check, selector, id, app } }: Request,
  args: CommandArgs,
): Run {
  if (check && (watch || allNamespaces)) throw new Refusal('InvalidOption', '--check does not go with --watch or -A.');
  if (!allNamespaces) return (session) => (watch ? follow : status)(session, args);
  if (words.length === 0 && !watch && (selector ?? id ?? app) === undefined) return overview;
  throw new Refusal(
    'InvalidOption',
    '-A lists every release, so it takes no target, --selector, --app, --id or --watch.',
  );
}

export function checkFlags(flags: Options): void {
  for (const key of [
    'namespace',
    'context',
    'kubeconfig',
    'id',
    'filename',
    'kustomize',
    'app',
    'chart',
    'chartVersion',
    'values',
  ] as const) {
    // Falling back to a default here could release to the wrong place.
    if ([flags[key]].flat().includes(''))
      throw new Refusal('InvalidOption', `${flagName(key)} is empty; is a variable unset?`);
  }
  if (flags.detach && (flags.context?.length ?? 0) > 1)
    throw new Refusal('InvalidOption', '--detach takes one --context, since a guard cannot undo another cluster.');
  if (flags.app !== undefined) checkAppName(flags.app);
  if (flags.id !== undefined && !ID.test(flags.id))
    throw new Refusal('InvalidOption', `--id ${JSON.stringify(flags.id)} is not up to 63 letters, digits and _ . -`);
  if ((flags.message?.length ?? 0) > LONGEST_MESSAGE)
    throw new Refusal('InvalidOption', `--message is longer than ${LONGEST_MESSAGE} characters.`);
}

function nameIn(word = '', prefix: RegExp, what: string): string {
  const name = word.replace(prefix, '');
  if (/^[a-z\d][a-z\d.-]{0,252}$/.test(name)) return name;
  throw new Refusal('InvalidTarget', `${JSON.stringify(word)} is not the name of a ${what}.`);
}

function labelIn(word = ''): { key: string; value: string } {
  const [, key, value] = /^((?:[a-z\d.-]+\/)?\w[\w.-]{0,62})=(\w[\w.-]{0,62})$/.exec(word) ?? [];
  if (key && value) return { key, value };
  throw new Refusal('InvalidOption', `${JSON.stringify(word)} is not a label such as version=green.`);
}

async function readChange(flags: Options, signal: AbortSignal): Promise<Change> {
  const { image = [], filename, kustomize, recursive = false, selector, config, allowPruneAll } = flags;
  const { app, waits } = appChangeOf(flags);
  if (flags.chart !== undefined) return { images: [], chart: await chartOf(flags.chart, flags, signal), app, waits };
  refuseStray([...Object.keys(chartOptions.shape), 'hooks'], flags, 'goes with --chart');
  const images = image.map(parseImageChange);
  const second = flags.with === undefined ? undefined : parseTarget([flags.with], undefined);
  if (second?.kind && second.kind !== 'Deployment') throw new Refusal('InvalidOption', '--with takes a Deployment.');
  if (second && app)
    throw new Refusal(
      'InvalidOption',
      '--with moves between two Deployments of your own, so it does not go with --app.',
    );
  if (filename && kustomize) throw new Refusal('InvalidOption', 'Give -f or -k, not both.');
  const sources = kustomize ?? filename;
  if (!sources) return { images, second: second?.name, app, waits: app && waits };
  if (selector !== undefined)
    throw new Refusal(
      'InvalidTarget',
      `${kustomize ? '-k' : '-f'} releases all that the manifests hold, so it does not go with --selector.`,
    );
  const { readManifests } = await import('../manifests/read.js');
  const input = await readManifests(sources, {
    recursive,
    signal,
    config,
    areKustomizations: !filename,
    takesPreHooks: waits,
    mayBeEmpty: allowPruneAll,
  });
  if (input.manifests.length === 0 && input.faults.length > 0) throw invalidManifests(input.faults);
  return { images, input: { ...input, isKustomized: !filename }, second: second?.name, app, waits };
}

async function chartOf(reference: string, flags: Options, signal: AbortSignal): Promise<Change['chart']> {
  if (flags.app === undefined)
    throw new Refusal('InvalidOption', "--chart needs --app, which is the Helm release's name.");
  refuseStray(['image'], flags, "does not go with --chart; set the chart's own value, as with --set image.tag=2");
  refuseStray(['filename', 'kustomize', 'with', 'selector', 'prune'], flags, 'does not go with --chart');
  const { readChart } = await import('../manifests/charts/chart.js');
  return readChart(reference, parseOptions(chartOptions, flags), signal);
}

/** A flag that would be ignored is a mistake. A switch that is left as it was is none. */
function refuseStray(keys: string[], flags: Options, problem: string): void {
  const isOnByDefault = (key: string): boolean => key === 'hooks' || key === 'prune';
  const stray = keys.find((key) => flags[key] !== undefined && flags[key] !== isOnByDefault(key));
  if (stray)
    throw new Refusal('InvalidOption', `${flagName(isOnByDefault(stray) ? `no-${stray}` : stray)} ${problem}.`);
}

function starting(
  args: CommandArgs,
  { service: services = [], message, replace = false, dryRun = false, allowGitops = false }: Options,
  change: Change,
  start: (session: Session, args: Omit<ReleaseArgs, 'strategy'>) => Promise<Result>,
): Work {
  if (args.options.detach) parseOptions(guardOptions, args.options);
  const given = { ...args, change, services, message, replace, dryRun, allowGitops };
  return {
    run: (session) => start(session, { ...given, routers: session.routers }),
    across: dryRun ? 'each' : 'all',
    dryRun: (session) => start(session, { ...given, routers: session.routers, dryRun: true }),
    namespaces: change.input?.manifests.flatMap(({ object }) => namespaceOf(object)),
  };
}

/** Only the cluster knows whether a kind of its own is namespaced, so such an object counts if it names one. */
function namespaceOf({ kind, metadata: { namespace } }: ManifestObject): (string | undefined)[] {
  const resource = Object.hasOwn(RESOURCES, kind)
    ? RESOURCES[kind as Kind]
    : routers.find((each) => each.kind === kind)?.resource;
  const isNamespaced = resource !== undefined && !resource.isClusterWide;
  return namespace || isNamespaced ? [namespace || undefined] : [];
}

/** `undo` and `restart` have the flags of every strategy, and one that would be ignored is a mistake. */
function chosenStrategy(flags: Options, strategies: Strategy[]): Strategy | undefined {
  const strategy = strategies.find(({ name }) => name === flags.strategy);
  const own = (strategy ?? rolling).options;
  for (const { name, options } of strategies) {
    const stray = Object.keys(options.shape).find((key) => flags[key] !== undefined && !(key in own.shape));
    if (stray) throw new Refusal('InvalidOption', `${flagName(stray)} goes with --strategy ${name}.`);
  }
  parseOptions(own, flags);
  return strategy;
}
