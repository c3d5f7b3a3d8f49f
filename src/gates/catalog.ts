import { z } from 'zod';
import { SHORT_NAMES, WORKLOAD_KINDS } from '../kube/kinds.js';
import { addressOf, titleOf } from '../kube/objects.js';
import { headerSecrets } from '../model/headers.js';
import { flag, flagName, flagTextOf, parseOptions } from '../model/options.js';
import { atLeast } from '../model/settings.js';
import { Refusal } from '../refusal.js';
import type { Gate, GatedWorkload, Traits } from './gate.js';

/** Options of gates as the user wrote them. */
export type Given = Record<string, unknown>;

const KINDS = new Map(
  WORKLOAD_KINDS.flatMap((kind) => [kind.toLowerCase(), SHORT_NAMES[kind]].map((word) => [word, kind])),
);
const PREFIX = new RegExp(`^(${[...KINDS.keys()].join('|')})/([a-z\\d][a-z\\d.-]*)=(?!=)`);
/** Hiding every short word would make a log unreadable. */
const SHORTEST_SECRET = 6;

export const checkTimeout = z.object({
  checkTimeout: flag(atLeast(1000).prefault('5m'), {
    value: 'duration',
    help: 'how long a gate may take to get its answer (default: 5m)',
  }),
});

interface Aimed {
  kind?: string;
  name?: string;
  value: string;
}

/** The gates that a run knows, and what their options mean. */
export class GateCatalog {
  readonly options: z.ZodObject;

  constructor(readonly gates: Gate[]) {
    const shapes = [...gates.map(({ options }) => options), checkTimeout].map(({ shape }) => shape);
    this.options = z.object(Object.assign({}, ...shapes));
  }

  knows(key: string): boolean {
    return Object.hasOwn(this.options.shape, key);
  }

  givenAmong(flags: Given): Given {
    return Object.fromEntries(Object.entries(flags).filter(([key, value]) => this.knows(key) && value !== undefined));
  }

  givenFor(workload: GatedWorkload, all: GatedWorkload[], given: Given): Given {
    const gets = {
      all: true,
      default: workload.isDefault,
      'first default': all.find((each) => each.isDefault) === workload,
    };
    return this.narrowed(given, ({ kind, name }, key) =>
      name ? kind === workload.kind && name === workload.name : gets[this.traitsOf(key).goesTo ?? 'all'],
    );
  }

  namedWorkloads(given: Given): { kind: string; name: string; flag: string }[] {
    return Object.keys(given).flatMap((key) =>
      this.valuesOf(given, key).flatMap(({ kind, name }) => (kind && name ? { kind, name, flag: flagName(key) } : [])),
    );
  }

  /** Refuses bad options, and says whether they ask for any check. */
  check(given: Given): boolean {
    parseOptions(this.options, this.narrowed(given));
    const parsed = this.parseForEach(given);
    const faults = [
      // An empty command would pass.
      ...Object.keys(given)
        .filter((key) => this.valuesOf(given, key).some(({ value }) => value.trim() === ''))
        .map((key) => `${flagName(key)} is empty; is a variable unset?`),
      ...parsed.flatMap(({ gate, options }) => gate.faults?.(options) ?? []),
    ].filter(Boolean);
    if (faults.length > 0) throw new Refusal('InvalidOption', [...new Set(faults)].join('\n'));
    return parsed.some(({ gate, options }) => gate.describe(options).length > 0);
  }

  /** Whether any gate is asked for that runs at the verify steps. */
  judgesPods(given: Given): boolean {
    return this.parseForEach(given).some(({ gate, options }) => gate.verify && gate.describe(options).length > 0);
  }

  filesIn(given: Given): { file: string; key: string }[] {
    const keys = Object.keys(given).filter((key) => this.traitsOf(key).isFile);
    return keys.flatMap((key) => this.valuesOf(given, key).map(({ value: file }) => ({ file, key })));
  }

  secretsOf(given: Given, key: string): string[] {
    return this.valuesOf(given, key).flatMap(({ value }) => this.traitsOf(key).secretsIn?.(value) ?? []);
  }

  /** For text that a command, an app or a server has written. */
  hiderOf(given: Given): (text: string) => string {
    const variables = this.parseForEach(given).flatMap(({ gate, options }) => gate.environment?.(options) ?? []);
    const secrets = [
      ...Object.keys(given).flatMap((key) => this.secretsOf(given, key)),
      // A variable may hold a header on each line, or a user and a password.
      ...variables
        .flatMap((name) => process.env[name]?.split('\n') ?? [])
        .flatMap((line) => headerSecrets(line.trim())),
    ]
      .filter((secret) => secret.length >= SHORTEST_SECRET)
      .sort((a, b) => b.length - a.length);
    return (text) => secrets.reduce((hidden, secret) => hidden.replaceAll(secret, '***'), text);
  }

  private parseForEach(given: Given): { gate: Gate; options: z.output<z.ZodObject> }[] {
    const all = this.narrowed(given);
    return this.gates.map((gate) => ({ gate, options: parseOptions(gate.options, all) }));
  }

  private traitsOf(key: string): Partial<Traits> {
    return flagTextOf(this.options.shape[key]) ?? {};
  }

  /** The values of an option, each with the workload that it names. */
  private valuesOf(given: Given, key: string): Aimed[] {
    return [given[key] ?? []].flat().map((each) => {
      const [prefix = '', word = '', name] = (this.traitsOf(key).repeatable && PREFIX.exec(String(each))) || [];
      return { kind: KINDS.get(word), name, value: String(each).slice(prefix.length) };
    });
  }

  private narrowed(given: Given, keeps: (aimed: Aimed, key: string) => boolean = () => true): Given {
    // Of two values for one thing the last counts, and one that names the workload should.
    const listOf = (key: string): string[] =>
      this.valuesOf(given, key)
        .filter((aimed) => keeps(aimed, key))
        .sort((a, b) => Number(Boolean(a.name)) - Number(Boolean(b.name)))
        .map(({ value }) => value);
    return Object.fromEntries(
      Object.keys(given).map((key) => [key, this.traitsOf(key).repeatable ? listOf(key) : given[key]]),
    );
  }
}

/** Options by their keys, and variables as `$NAME`. */
export function describeWithheld(names: string[]): string {
  return names.map((name) => (name.startsWith('$') ? name : flagName(name))).join(' and ');
}

/** One gate, for one workload. */
export interface Assignment {
  gate: Gate;
  workload: GatedWorkload;
  title: string;
  options: z.output<z.ZodObject>;
}

export function assignmentsOf(catalog: GateCatalog, given: Given, workloads: GatedWorkload[]): Assignment[] {
  return workloads.flatMap((workload) => {
    const own = catalog.givenFor(workload, workloads, given);
    const title = titleOf(addressOf(workload.kind, workload.namespace, workload.name));
    return catalog.gates
      .map((gate) => ({ gate, workload, title, options: parseOptions(gate.options, own) }))
      .filter(({ gate, options }) => gate.describe(options).length > 0);
  });
}

export function describeAssignments(assignments: Assignment[]): string[] {
  return assignments.flatMap(({ gate, title, options }) =>
    gate.describe(options).map((line) => `${title}: ${gate.name}: ${line}`),
  );
}
