import { existsSync } from 'node:fs';
import { register } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Command, type Option } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import { builtIn, type Plugin, type Registry, withPlugins } from '../commands/registry.js';
import { quietly } from '../kube/errors.js';
import { Refusal } from '../refusal.js';
import { type Flags, USUAL_CONFIG } from './flags.js';

/** A plugin gets the running copy of this package, whether or not another is installed beside it. */
const RESOLVER = `let own;
export const initialize = (given) => { own = given; };
export const resolve = (name, context, next) => next(name === own.name ? own.url : name, context);`;

/** Whether a file may be read that adds plugins or values to this command line. */
export function mayBeExtended(words: string[]): boolean {
  return words.some((word) => /^--(plugin|config)\b/.test(word)) || existsSync(USUAL_CONFIG);
}

/** Plugins bring commands and flags, so they are found before the command line is parsed. `known` has our own. */
export async function loadRegistry(words: string[], known: Command): Promise<Registry> {
  const { plugin = [], config = existsSync(USUAL_CONFIG) && USUAL_CONFIG } = earlyFlags(words, known);
  const configured = config ? await (await import('./config/plugins.js')).pluginsIn(config) : [];
  const files = [...new Set([...configured, ...plugin].map((file) => resolve(file)))];
  if (files.length === 0) return builtIn;
  const data = { name: packageJson.name, url: await ownExports() };
  register(moduleOf(RESOLVER), { data });
  const plugins: Plugin[] = [];
  for (const file of files) {
    try {
      plugins.push(...[(await import(pathToFileURL(file).href)).default].flat());
      withPlugins(plugins);
    } catch (error) {
      const cause = existsSync(file) ? (error as Error)?.message : 'there is no such file.';
      throw new Refusal('InvalidPlugin', `--plugin ${file}: ${cause}`);
    }
  }
  return withPlugins(plugins);
}

/** The single executable has no file that a plugin could import, so the exports are passed by a global. */
async function ownExports(): Promise<string> {
  const own = await import('../index.js');
  Reflect.set(globalThis, Symbol.for(packageJson.name), own);
  return moduleOf(`export const { ${Object.keys(own)} } = globalThis[Symbol.for('${packageJson.name}')];`);
}

function moduleOf(source: string): string {
  return `data:text/javascript,${encodeURIComponent(source)}`;
}

/** It knows which flags take a value, so that the text of a `--message` is never taken for a plugin. */
function earlyFlags(words: string[], known: Command): Flags {
  const scanner = new Command().exitOverride().configureOutput({ outputError: () => undefined });
  const options = new Map<string | undefined, Option>(
    known.commands.flatMap((command) => command.options.map((option) => [option.long, option] as const)),
  );
  for (const option of options.values()) if (option.required || option.negate) scanner.addOption(option);
  // The real parse will say what is wrong.
  quietly(() => scanner.parseOptions(words));
  const { plugin, config } = scanner.opts();
  return { plugin, config: config === true ? undefined : config };
}
