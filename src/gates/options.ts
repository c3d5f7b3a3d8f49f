import { z } from 'zod';
import { duration, flag, flagName, flagTextOf, parseOptions } from '../plan/options.js';
import { Refusal } from '../refusal.js';
import { gates } from './checks/index.js';
import type { GatedWorkload, Traits } from './gate.js';

/** Options of gates as the user wrote them. */
export type Given = Record<string, unknown>;

const KINDS = { Deployment: 'deploy(?:ment)?', StatefulSet: 'sts|statefulset', DaemonSet: 'ds|daemonset' };
const PREFIX = new RegExp(`^(${Object.values(KINDS).join('|')})/([a-z\\d][a-z\\d.-]*)=(?!=)`);
/** Hiding every short word would make a log unreadable. */
const SHORTEST_SECRET = 6;

export const checkTimeout = z.object({
  checkTimeout: flag(duration.refine((ms) => ms >= 1000, 'is less than 1s').prefault('5m'), {
    value: 'duration',
    help: 'how long a gate may take to get its answer (default: 5m)',
  }),
});

export const gateOptions: z.ZodObject = z.object(
  Object.assign({}, ...[...gates.map(({ options }) => options), checkTimeout].map(({ shape }) => shape)),
);

function traitsOf(key: string): Traits {
  return flagTextOf(gateOptions.shape[key]) as Traits;
}

function isList(key: string): boolean {
  return traitsOf(key).repeatable ?? false;
}

export function givenAmong(flags: Given): Given {
  return Object.fromEntries(
    Object.entries(flags).filter(([key, value]) => Object.hasOwn(gateOptions.shape, key) && value !== undefined),
  );
}

interface Aimed {
  kind?: string;
  name?: string;
  value: string;
}

/** The values of an option, each with the workload that it names. */
function valuesOf(given: Given, key: string): Aimed[] {
  return [given[key] ?? []].flat().map((each) => {
    const [prefix = '', word = '', name] = (isList(key) && PREFIX.exec(String(each))) || [];
    const kind = Object.entries(KINDS).find(([, words]) => new RegExp(`^(${words})$`).test(word))?.[0];
    return { kind, name, value: String(each).slice(prefix.length) };
  });
}

function narrowed(given: Given, keeps: (aimed: Aimed, key: string) => boolean): Given {
  // Of two values for one thing the last counts, and one that names the workload should.
  const listOf = (key: string): string[] =>
    valuesOf(given, key)
      .filter((aimed) => keeps(aimed, key))
      .sort((a, b) => Number(Boolean(a.name)) - Number(Boolean(b.name)))
      .map(({ value }) => value);
  return Object.fromEntries(Object.keys(given).map((key) => [key, isList(key) ? listOf(key) : given[key]]));
}

export function givenFor(workload: GatedWorkload, all: GatedWorkload[], given: Given): Given {
  const gets = {
    all: true,
    default: workload.isDefault,
    'first default': all.find((each) => each.isDefault) === workload,
  };
  return narrowed(given, ({ kind, name }, key) =>
    name ? kind === workload.kind && name === workload.name : gets[traitsOf(key).goesTo ?? 'all'],
  );
}

export function namedWorkloads(given: Given): { kind: string; name: string; flag: string }[] {
  return Object.keys(given).flatMap((key) =>
    valuesOf(given, key).flatMap(({ kind, name }) => (kind && name ? { kind, name, flag: flagName(key) } : [])),
  );
}

/** Refuses bad options, and says whether they ask for any check. */
export function checkGateOptions(given: Given): boolean {
  const all = narrowed(given, () => true);
  parseOptions(gateOptions, all);
  const parsed = gates.map((gate) => ({ gate, options: parseOptions(gate.options, all) }));
  const faults = [
    // An empty command would pass.
    ...Object.keys(given)
      .filter((key) => valuesOf(given, key).some(({ value }) => value.trim() === ''))
      .map((key) => `${flagName(key)} is empty; is a variable unset?`),
    ...parsed.flatMap(({ gate, options }) => gate.faults?.(options) ?? []),
  ].filter(Boolean);
  if (faults.length > 0) throw new Refusal('InvalidOption', [...new Set(faults)].join('\n'));
  return parsed.some(({ gate, options }) => gate.describe(options).length > 0);
}

export function filesIn(given: Given): { file: string; key: string }[] {
  const keys = Object.keys(given).filter((key) => traitsOf(key).isFile);
  return keys.flatMap((key) => valuesOf(given, key).map(({ value: file }) => ({ file, key })));
}

export function secretsOf(given: Given, key: string): string[] {
  return valuesOf(given, key).flatMap(({ value }) => traitsOf(key).secretsIn?.(value) ?? []);
}

/** For text that a command, an app or a server has written. */
export function hiderOf(given: Given): (text: string) => string {
  const secrets = [
    ...Object.keys(given).flatMap((key) => secretsOf(given, key)),
    ...gates
      .flatMap(
        (gate) =>
          gate.environment?.(
            parseOptions(
              gate.options,
              narrowed(given, () => true),
            ),
          ) ?? [],
      )
      .map((name) => process.env[name]?.trim() ?? ''),
  ]
    .filter((secret) => secret.length >= SHORTEST_SECRET)
    .sort((a, b) => b.length - a.length);
  return (text) => secrets.reduce((hidden, secret) => hidden.replaceAll(secret, '***'), text);
}

/** Options by their keys, and variables as `$NAME`. */
export function describeWithheld(names: string[]): string {
  return names.map((name) => (name.startsWith('$') ? name : flagName(name))).join(' and ');
}
