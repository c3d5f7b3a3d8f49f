import { z } from 'zod';
import { Refusal } from '../refusal.js';
import { LONGEST_DURATION_MS, parseDuration } from './duration.js';
import type { Amount } from './steps.js';

/** How an option appears on the command line. A switch has no `value`. */
export interface FlagText {
  value?: string;
  help: string;
  /** It may be given several times, and then its value is a list. */
  repeatable?: boolean;
  /** The parts of a gate's value that may be secret. An option that has any stays out of the record, and they out of the output. */
  secretsIn?(value: string): string[];
}

export function querySecrets(url: string): string[] {
  const query = /\?(.+)/s.exec(url)?.[1];
  return query ? [query, ...new URLSearchParams(query).values()] : [];
}

export function urlSecrets(url: string): string[] {
  return [...(/\/\/(.*)@/s.exec(url)?.[1]?.split(':') ?? []), ...querySecrets(url)];
}

const flagTexts = z.registry<FlagText>();

/** Gives an option's schema its place in `--help`. The flag's name comes from the option's key. */
export function flag<Schema extends z.ZodType>(schema: Schema, text: FlagText): Schema {
  flagTexts.add(schema, text);
  return schema;
}

export function flagTextOf(schema: z.ZodType): FlagText | undefined {
  return flagTexts.get(schema);
}

export function flagName(key: string): string {
  return `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

/** Checks options as a user gave them, and names every bad one. */
export function parseOptions<Schema extends z.ZodType>(
  schema: Schema,
  given: Record<string, unknown>,
): z.output<Schema> {
  const parsed = schema.safeParse(given);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(({ path: [key], message }) =>
    typeof key === 'string' ? `${flagName(key)} ${JSON.stringify(given[key])} ${message}.` : message,
  );
  throw new Refusal('InvalidOption', problems.join('\n'));
}

type Reader<T> = z.ZodType<T, string | number>;

export function reader<T>(read: (text: string) => T | undefined, complaint: string): Reader<T> {
  return z.union([z.string(), z.number()]).transform((given, context) => {
    const value = read(String(given).trim());
    if (value !== undefined) return value;
    context.addIssue(complaint);
    return z.NEVER;
  });
}

function wholeNumber(text: string, least: number, most: number): number | undefined {
  return /^\d+$/.test(text) && Number(text) >= least && Number(text) <= most ? Number(text) : undefined;
}

function readPercent(text: string): number | undefined {
  return wholeNumber(text.trim().replace(/%$/, ''), 0, 100);
}

function readRisingPercents(text: string): number[] | undefined {
  const percents = text.split(',').map((each) => readPercent(each) ?? -1);
  return percents.every((percent, index) => percent > (percents[index - 1] ?? -1)) ? percents : undefined;
}

/** A share, which may say how long it lasts, or a pause. */
export type CanaryStep = { percent: number; holdMs?: number } | 'pause';

function readCanaryStep(text: string): CanaryStep | undefined {
  if (text === 'pause') return text;
  const [share = '', hold, ...rest] = text.split(':');
  const [percent, holdMs] = [readPercent(share), hold === undefined ? undefined : parseDuration(hold)];
  const isSound = rest.length === 0 && (hold === undefined || holdMs !== undefined);
  return percent !== undefined && isSound ? { percent, holdMs } : undefined;
}

function readCanarySteps(text: string): CanaryStep[] | undefined {
  const steps = text.split(',').map((each) => readCanaryStep(each.trim()));
  if (!steps.every((step) => step !== undefined)) return undefined;
  const percents = steps.flatMap((step) => (step === 'pause' ? [] : step.percent));
  return percents.every((percent, index) => percent > (percents[index - 1] ?? -1)) ? steps : undefined;
}

function readAmount(text: string): Amount | undefined {
  const number = wholeNumber(text.replace(/%$/, ''), 0, 1_000_000);
  return number !== undefined && text.endsWith('%') ? `${number}%` : number;
}

/** Read as milliseconds. */
export const duration = reader(parseDuration, 'is not a duration such as 90s, 5m or 1h30m').refine(
  (ms) => ms <= LONGEST_DURATION_MS,
  'is longer than the limit of 168h',
);
export const percent = reader(readPercent, 'is not a whole percentage from 0 to 100');
export const risingPercents = reader(
  readRisingPercents,
  'is not a list of rising percentages from 0 to 100, such as 10,30,60',
);
export const canarySteps = reader(
  readCanarySteps,
  'is not a list of rising percentages from 0 to 100, such as 10,30,60 or 5:10m,25:1h,pause,50',
)
  .refine(([first]) => first !== 'pause', 'begins with a pause, and must begin with a share')
  .refine(
    (steps) => steps.every((step) => step === 'pause' || (step.holdMs ?? 0) <= LONGEST_DURATION_MS),
    'has a step that is longer than the limit of 168h',
  );
export const amount = reader(readAmount, 'is not a number of pods or a percentage, such as 2 or 25%');
export const count = reader((text) => wholeNumber(text, 1, 1000), 'is not a whole number from 1 to 1000');
/** As with kubectl, 0 is the same as none. */
export const revision = reader(
  (text) => wholeNumber(text, 0, Number.MAX_SAFE_INTEGER),
  'is not the number of a revision',
);
