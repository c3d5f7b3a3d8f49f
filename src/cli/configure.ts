import { existsSync, lstatSync } from 'node:fs';
import type { Command } from 'commander';
import { rolling } from '../../strategies/rolling.js';
import { shellWord, withFlags } from '../engine/suggestions.js';
import type { Result } from '../model/result.js';
import { settings } from '../model/settings.js';
import { OF_THIS_RUN } from '../planner/args.js';
import type { Strategy } from '../plugin.js';
import { Refusal } from '../refusal.js';
import { catalogOf, flagValue, optionsOf, targetWords } from './catalog.js';
import { holdsChange, type Layer, underFlags, without } from './config/layers.js';
import { readConfig } from './config/read.js';
import type { Invocation } from './definitions.js';
import { type Flags, USUAL_CONFIG } from './flags.js';

const GOING_ON = ['promote', 'resume', 'watch'];
const FOLLOW_UPS = [...GOING_ON, 'abort'];

export interface Configured {
  /** With the file's values. */
  invocation: Invocation;
  notes: string[];
  /** The flags that make another command read the same plugins and file, or none. */
  scope: string;
  /** The file, if it says what to release. */
  changeFrom?: string;
}

/** Fills in from the file what the command line leaves out. */
export async function configure(typed: Invocation, program: Command, strategies: Strategy[]): Promise<Configured> {
  const { definition, words, flags } = typed;
  const plugins = (flags.plugin ?? []).map((file) => ` --plugin ${shellWord(file)}`).join('');
  if (flags.config === false) return { invocation: typed, notes: [], scope: `${plugins} --no-config` };
  if (flags.config === '') throw new Refusal('InvalidOption', '--config is empty; is a variable unset?');
  // A broken link is a fault, not a missing file.
  if (flags.config === undefined && !lstatSync(USUAL_CONFIG, { throwIfNoEntry: false })) {
    const notes = existsSync('rollout.yml')
      ? [`! rollout.yml is not read: name it ${USUAL_CONFIG}, or pass --config`]
      : [];
    return { invocation: typed, notes, scope: plugins };
  }
  const file = flags.config ?? USUAL_CONFIG;
  const { general, section, sectionOf } = await readConfig(file, catalogOf(program), definition.name);

  const options = optionsOf(program.commands.find((each) => each.name() === definition.name) as Command);
  const namesOf = (attributes: string[]): string[] =>
    options.filter((option) => attributes.includes(option.attributeName())).map((option) => option.name());
  const given = [...namesOf(Object.keys(flags)), ...(words.length > 0 ? ['target'] : [])];
  const merged = underFlags(given, section, without(general, namesOf(keptByRelease(definition.name))));
  const takesStrategy = namesOf(['strategy']).length > 0;
  const used = without(
    merged,
    takesStrategy ? namesOf(ofOtherStrategies(flags.strategy ?? merged.strategy, strategies)) : [],
  );

  const flagsIn = (layer: Layer): Flags =>
    Object.fromEntries(
      options.flatMap((option) => {
        const value = layer[option.name()];
        return value === undefined ? [] : [[option.attributeName(), flagValue(option, value)]];
      }),
    );
  const starters = GOING_ON.includes(definition.name) ? [...strategies.map(({ name }) => name), 'undo', 'restart'] : [];
  const sections = starters
    .map((name) => [name, flagsIn(without(sectionOf(name), [...given, ...Object.keys(section)]))] as const)
    .filter(([, values]) => Object.keys(values).length > 0);
  return {
    invocation: {
      definition,
      words: typeof used.target === 'string' ? targetWords(used.target) : words,
      flags: {
        ...flagsIn(used),
        ...flags,
        config: file,
        ...(sections.length > 0 && { sections: Object.fromEntries(sections) }),
      },
    },
    notes: [describeUse(file, used, without({ ...general, ...section }, Object.keys(used)))],
    scope: plugins + (flags.config === undefined ? '' : ` --config ${shellWord(file)}`),
    changeFrom: holdsChange(used) ? file : undefined,
  };
}

/** A release keeps the settings that it began with, and flags may have won over the file then. */
function keptByRelease(command: string): string[] {
  return FOLLOW_UPS.includes(command) ? Object.keys(settings.shape).filter((key) => !OF_THIS_RUN.includes(key)) : [];
}

/** `undo` and `restart` have the flags of every strategy, and refuse those of any but the chosen one. */
function ofOtherStrategies(chosen: unknown, strategies: Strategy[]): string[] {
  const own = (strategies.find(({ name }) => name === chosen) ?? rolling).options.shape;
  return strategies.flatMap(({ options }) => Object.keys(options.shape)).filter((key) => !(key in own));
}

/** Only keys are named: a value may hold a password. */
function describeUse(file: string, used: Layer, unused: Layer): string {
  const [taken, left] = [used, unused].map((layer) => Object.keys(layer).join(', '));
  return `using ${file}: ${taken || 'no key'}${left ? ` (not used: ${left})` : ''}`;
}

/** A suggested command must read the same file when it is pasted, or another could name another cluster. */
export function withConfigAdvice<R extends Result>(ended: R, { scope, changeFrom }: Configured): R {
  const advice =
    changeFrom && ended.reason === 'ReleaseUnderWay'
      ? `\nThis change comes from ${changeFrom}. To move the release under way instead, name one of its workloads.`
      : '';
  return withFlags({ ...ended, message: ended.message + advice }, (command) =>
    command.startsWith('rollout ') ? scope : '',
  );
}
