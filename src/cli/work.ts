import { z } from 'zod';
import { strategies } from '../../strategies/index.js';
import { recreate } from '../../strategies/recreate.js';
import { rolling } from '../../strategies/rolling.js';
import { invalidManifests } from '../application/wishes.js';
import { parseImageChange } from '../manifests/image.js';
import { parseTarget } from '../manifests/target.js';
import { flagName, parseOptions, revision } from '../plan/options.js';
import { settings } from '../plan/settings.js';
import type { Strategy } from '../plugin.js';
import { Refusal } from '../refusal.js';
import { abort } from '../release/abort.js';
import type { Change } from '../release/change.js';
import { history } from '../release/history.js';
import type { Order } from '../release/holding.js';
import { isolate } from '../release/isolate.js';
import { promote, resume } from '../release/proceed.js';
import type { ReleaseOrder } from '../release/proposal.js';
import type { Result } from '../release/result.js';
import { revise } from '../release/revise.js';
import type { Session } from '../release/session.js';
import { release } from '../release/start.js';
import { status } from '../release/status.js';
import { switchService } from '../release/switch.js';
import type { Invocation } from './definitions.js';
import type { Flags } from './flags.js';

const ID = /^[\w][\w.-]{0,62}$/;
const LONGEST_MESSAGE = 4096;
const revisions = z.object({ revision: revision.optional(), toRevision: revision.optional() });

export type Work = (session: Session) => Promise<Result>;

/** Checks all that needs no cluster, and returns the work that does. */
export async function workFor({ definition: { name }, words, flags }: Invocation, signal: AbortSignal): Promise<Work> {
  checkFlags(flags);
  const direct = { timeoutMs: parseOptions(settings, flags).timeout, dryRun: flags.dryRun ?? false };
  if (name === 'isolate') {
    const pod = nameIn(words[0], /^(pods?|po)\//, 'pod');
    return (session) => isolate(session, { ...direct, pod });
  }
  if (name === 'switch') {
    const [service, label] = [nameIn(words[0], /^(services?|svc)\//, 'Service'), labelIn(words[1])];
    return (session) => switchService(session, { ...direct, service, label, allowGitops: flags.allowGitops ?? false });
  }
  const order: Order = { target: parseTarget(words, flags.selector), id: flags.id, options: flags };
  const numbers = parseOptions(revisions, flags);
  switch (name) {
    case 'promote':
    case 'abort':
    case 'resume':
    case 'status':
      return (session) => ({ promote, abort, resume, status })[name](session, order);
    case 'history':
      return (session) => history(session, order, numbers.revision || undefined);
    case 'undo':
      return revising(order, flags, { images: [], undo: { revision: numbers.toRevision || undefined } });
    case 'restart':
      return revising(order, flags, { images: [], restart: true });
  }
  const strategy = strategyNamed(name) as Strategy;
  parseOptions(strategy.options, flags);
  const change = await readChange(flags, signal);
  return (session) => release(session, { ...releaseOrder(order, flags, change), strategy });
}

export function checkFlags(flags: Flags): void {
  for (const key of ['namespace', 'context', 'kubeconfig', 'id', 'logFile', 'filename'] as const) {
    // Falling back to a default here could release to the wrong place.
    if ([flags[key]].flat().includes(''))
      throw new Refusal('InvalidOption', `${flagName(key)} is empty; is a variable unset?`);
  }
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

async function readChange(flags: Flags, signal: AbortSignal): Promise<Change> {
  const { image = [], filename, recursive = false, selector } = flags;
  const images = image.map(parseImageChange);
  const second = flags.with === undefined ? undefined : parseTarget([flags.with], undefined);
  if (second?.kind && second.kind !== 'Deployment') throw new Refusal('InvalidOption', '--with takes a Deployment.');
  if (!filename) return { images, second: second?.name };
  if (selector !== undefined)
    throw new Refusal('InvalidTarget', '-f releases all that the manifests hold, so it does not go with --selector.');
  const { readManifests } = await import('../manifests/read.js');
  const input = await readManifests(filename, { recursive, signal, config: flags.config });
  if (input.manifests.length === 0) throw invalidManifests(input.faults);
  return { images, input, second: second?.name };
}

function releaseOrder(order: Order, flags: Flags, change: Change): Omit<ReleaseOrder, 'strategy'> {
  const { service: services = [], message, replace = false, dryRun = false, allowGitops = false } = flags;
  return { ...order, change, services, message, replace, dryRun, allowGitops };
}

/** These commands have the flags of every strategy, and one that would be ignored is a mistake. */
function revising(order: Order, flags: Flags, change: Change): Work {
  const strategy = strategyNamed(flags.strategy);
  const own = (strategy ?? rolling).options;
  for (const { name, options } of strategies) {
    const stray = Object.keys(options.shape).find((key) => flags[key] !== undefined && !(key in own.shape));
    if (stray) throw new Refusal('InvalidOption', `${flagName(stray)} goes with --strategy ${name}.`);
  }
  parseOptions(own, flags);
  return (session) => revise(session, { ...releaseOrder(order, flags, change), strategy }, { rolling, recreate });
}

function strategyNamed(name: string | undefined): Strategy | undefined {
  return strategies.find((strategy) => strategy.name === name);
}
