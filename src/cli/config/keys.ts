export type Value = string | string[] | boolean;

/** What one flag, or the target, may be given in the file. */
export interface Key {
  /** As the flag is spelt, without its dashes. */
  name: string;
  /** What people write instead, such as `f` for `filename`. */
  aliases: string[];
  help: string;
  /** What stands for its value in the help, such as `duration`. A switch has none. */
  placeholder?: string;
  choices?: string[];
  isRepeatable: boolean;
  /** Where it does not, a number is a fault: `1.10` has lost its last digit by the time it is read. */
  takesNumbers: boolean;
  /** What is wrong with one value, in the words that the command line would use. */
  problemOf(text: string): string | undefined;
}

/** The keys of each command. */
export type Catalog = Map<string, Key[]>;

/** No part of the file holds both keys of a pair, and either hides the other in a weaker part. */
export const RIVALS = [
  ['target', 'selector'],
  ['filename', 'kustomize'],
  ['filename', 'chart'],
  ['kustomize', 'chart'],
  ['weight', 'steps'],
  ['weight', 'interval'],
] as const;

export function isPath({ placeholder = '' }: Key): boolean {
  return /\b(?:file|dir)\b/.test(placeholder);
}

/** The flag takes one value with commas in it, which YAML would rather write as a list. */
export function isCommaList({ placeholder }: Key): boolean {
  return placeholder === 'percents' || placeholder === 'steps';
}

/** `watch` is a command and a switch of `status`. At the top level, true or false is the switch. */
export function isSection(catalog: Catalog, name: string, value: unknown): boolean {
  return catalog.has(name) && !(typeof value === 'boolean' && commandsWith(catalog, name).length > 0);
}

export function allKeys(catalog: Catalog): Key[] {
  return [...catalog.values()].flat();
}

export function commandsWith(catalog: Catalog, name: string): string[] {
  return [...catalog].filter(([, keys]) => keys.some((key) => key.name === name)).map(([command]) => command);
}
