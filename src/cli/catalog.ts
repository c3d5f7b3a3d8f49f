import type { Command, Option } from 'commander';
import { checkFlags } from '../commands/work.js';
import { messageOf } from '../kube/errors.js';
import { parseImageChange } from '../manifests/image.js';
import { excerpt } from '../manifests/manifest.js';
import { checkNamespace, parseTarget } from '../manifests/target.js';
import { revision } from '../model/options.js';
import type { Catalog, Key, Value } from './config/keys.js';
import { type Flags, schemaOf } from './flags.js';
import { checkWebhook } from './pipelines/notifier.js';

/** The flags that have no schema, and are read by a function that refuses bad values. */
const READERS: Record<string, (text: string) => unknown> = {
  target: (text) => parseTarget(targetWords(text), undefined),
  selector: (text) => parseTarget([], text),
  with: (text) => parseTarget([text], undefined),
  image: parseImageChange,
  namespace: checkNamespace,
  app: (app) => checkFlags({ app }),
  id: (id) => checkFlags({ id }),
  notify: checkWebhook,
  message: (message) => checkFlags({ message }),
};

const TARGET: Key = {
  name: 'target',
  aliases: ['name', 'workload', 'deployment'],
  help: 'the workload: web, deploy/web, sts/db or ds/agent',
  placeholder: 'target',
  isRepeatable: false,
  takesNumbers: false,
  problemOf: (text) => complaintOf(() => READERS.target?.(text)),
};

/** The keys of rollout.yaml, from the commands themselves: a new flag is a new key. */
export function catalogOf(program: Command): Catalog {
  return new Map(
    program.commands
      .filter((command) => optionsOf(command).length > 0)
      .map((command) => {
        const takesTarget = command.registeredArguments.some((argument) => argument.name() === TARGET.name);
        return [command.name(), [...(takesTarget ? [TARGET] : []), ...optionsOf(command).map(keyOf)]];
      }),
  );
}

/** The flags that a file may set. */
export function optionsOf(command: Command): Option[] {
  return command.options.filter((option) => !option.hidden && option.attributeName() !== 'config');
}

export function targetWords(text: string): string[] {
  return text.trim().split(/\s+/);
}

/** What commander would have made of the flag. */
export function flagValue(option: Option, value: Value): Flags[string] {
  if (typeof value === 'boolean') return value !== option.negate;
  return [value]
    .flat()
    .reduce<unknown>((earlier, text) => (option.parseArg ? option.parseArg(text, earlier) : text), undefined);
}

function keyOf(option: Option): Key {
  const name = option.name();
  const placeholder = /[<[](.*)[>\]]$/.exec(option.flags)?.[1];
  const schema = schemaOf(option) ?? (name.endsWith('revision') ? revision : undefined);
  const choices = option.argChoices;
  const problemOf = (text: string): string | undefined => {
    const said = `${name} ${JSON.stringify(excerpt(text))}`;
    if (choices) return choices.includes(text) ? undefined : `${said} is not one of ${choices.join(', ')}`;
    if (!schema) return complaintOf(() => READERS[name]?.(text));
    const [issue] = schema.safeParse(flagValue(option, text)).error?.issues ?? [];
    return issue && `${said} ${issue.message}`;
  };
  // YAML reads the key `n` as false.
  const short = option.short === '-n' ? ['n', 'false'] : (option.short?.slice(1) ?? []);
  return {
    name,
    aliases: [option.attributeName(), short, placeholder?.includes('|url') ? ['file', 'manifests'] : []].flat(),
    help: option.description,
    placeholder,
    choices,
    isRepeatable: placeholder !== undefined && !choices && Array.isArray(flagValue(option, '')),
    takesNumbers: schema !== undefined && placeholder !== 'version',
    problemOf,
  };
}

function complaintOf(read: () => unknown): string | undefined {
  try {
    read();
    return undefined;
  } catch (error) {
    return excerpt(messageOf(error), 500).replace(/^--|\.$/g, '');
  }
}
