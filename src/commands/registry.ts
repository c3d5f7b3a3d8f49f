import { strategies } from '../../strategies/index.js';
import { GateCatalog } from '../gates/catalog.js';
import { gates } from '../gates/checks/index.js';
import type { Gate } from '../gates/gate.js';
import { guarded } from '../gates/guarded.js';
import { flagName } from '../model/options.js';
import type { RouterPlugin } from '../model/router-plugin.js';
import type { Strategy } from '../model/strategy.js';
import { Refusal } from '../refusal.js';
import { withRouter } from '../routers/registry.js';

/** The strategies, gates and plugins' routers that a run can use. */
export interface Registry {
  strategies: Strategy[];
  gates: GateCatalog;
  routers: RouterPlugin[];
}

export type Plugin = Strategy | Gate | RouterPlugin;

export const builtIn: Registry = { strategies, gates: new GateCatalog([...gates]), routers: [] };

/** Each is checked, since it may be written in plain JavaScript. */
export function withPlugins(plugins: Plugin[]): Registry {
  return plugins.reduce(withPlugin, builtIn);
}

/**
 * Leaves out what a plugin has an option of the same name for. The flags for charts and guards are everyday words, which
 * a plugin may have had first. `strategies` are those whose options the command takes.
 */
export function besidePlugins<T extends object>(
  all: T,
  { strategies, gates }: Pick<Registry, 'strategies' | 'gates'>,
): T {
  const isTaken = (key: string): boolean => gates.knows(key) || strategies.some(({ options }) => key in options.shape);
  return Object.fromEntries(Object.entries(all).filter(([key]) => !isTaken(key))) as T;
}

function withPlugin(known: Registry, plugin: Plugin): Registry {
  if ('divert' in Object(plugin)) return { ...known, routers: withRouter(known.routers, plugin as RouterPlugin) };
  const { name, options, plan, describe, before, verify } = Object(plugin) as Partial<Strategy & Gate>;
  const isGate = typeof describe === 'function' && typeof (verify ?? before) === 'function';
  if (!/^[a-z][a-z\d-]{0,39}$/.test(name ?? '') || !options?.shape || !(isGate || typeof plan === 'function')) {
    throw new Refusal(
      'InvalidPlugin',
      'A plugin is a strategy (name, options, plan), a gate (name, options, describe, verify) or a router (name, kind, resource, services, divert), with a lower-case name.',
    );
  }
  if ([...known.strategies, ...known.gates.gates].some((each) => each.name === name))
    throw new Refusal('InvalidPlugin', `The name "${name}" is taken.`);
  if (!isGate) return { ...known, strategies: [...known.strategies, plugin as Strategy] };
  const taken = Object.keys(options.shape).find((key) => known.gates.knows(key));
  if (taken) throw new Refusal('InvalidPlugin', `The flag ${flagName(taken)} of gate "${name}" is taken.`);
  return { ...known, gates: new GateCatalog([...known.gates.gates, guarded(plugin as Gate)]) };
}
