import { Argument, Command, CommanderError, Option } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import { builtIn, type Registry } from '../commands/registry.js';
import { Refusal } from '../refusal.js';
import { COMPLETIONS } from './completion.js';
import { definitionsOf, type Invocation } from './definitions.js';
import { EXIT_CODES_HELP } from './exit-codes.js';
import { addClusterFlags, addPluginFlag, type Flags, givenFlags } from './flags.js';
import { configureHelp } from './help.js';
import { loadRegistry, mayBeExtended } from './plugins.js';

const EXAMPLES = {
  'rolling web --image shop/web:2': 'rolls back by itself if the new pods fail',
  'canary web --image shop/web:2 --weight 20': 'stops at 20% of the traffic',
  'promote web': 'finishes that canary',
  'blue-green -f k8s/': 'releases a whole application, and switches all traffic at once',
};

const TARGET = { '[target...]': 'web, deploy/web, sts/db or ds/agent (default: the one release under way)' };

const COMPLETION_EXAMPLES = {
  'completion bash > ~/.local/share/bash-completion/completions/rollout': 'for bash',
  'completion zsh > "$fpath[1]/_rollout"': 'for zsh',
  'completion fish > ~/.config/fish/completions/rollout.fish': 'for fish',
};

/** What kubectl, Helm and their like call a thing, and how it is done here. */
const OTHER_TOOLS_WORDS: [RegExp, string][] = [
  [/^(rollback|revert)$/, '`rollout undo` releases an earlier revision, and `rollout abort` undoes one under way.'],
  [
    /^(diff|plan|preview)$/,
    'Add --dry-run to a release to see its diff and plan: `rollout rolling -f k8s/ --dry-run`.',
  ],
  [
    /^(apply|deploy|install|upgrade|release|set)$/,
    'Name a strategy: `rollout rolling`, `canary`, `blue-green` or `recreate`.',
  ],
  [/^(cancel|stop)$/, '`rollout abort` undoes the release under way.'],
  [/^(approve|continue)$/, '`rollout promote` goes on past a pause.'],
  [/^(get|list|describe)$/, '`rollout status` shows a workload, and `rollout status -A` all releases under way.'],
];

export async function runProgram(words: string[]): Promise<number> {
  let invocation: Invocation | undefined;
  const onParsed = (parsed: Invocation): void => {
    invocation = parsed;
  };
  let program: Command;
  let registry: Registry;
  try {
    const isExtended = mayBeExtended(words);
    // There are hundreds of flags. Only files and completion need those of the commands that are not named.
    const needsFlags = (name: string): boolean => isExtended || words.includes(name) || words.includes('completion');
    program = defineProgram(onParsed, builtIn, needsFlags);
    registry = isExtended ? await loadRegistry(words, program) : builtIn;
    if (registry !== builtIn) program = withPluginCommands(onParsed, registry);
    for (const command of program.commands) configureHelp(command, words.includes('-h'));
    program.parse(words, { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return 0;
    const { reason, message } = usageFault(error);
    const wantsJson = /(^| )(-o[ =]?|--output[ =])json( |$)/.test(words.join(' '));
    return (await import('./usage.js')).reportUsageError(reason, message, wantsJson);
  }
  // Help and usage errors do not load the Kubernetes client.
  return invocation ? (await import('./execute.js')).execute(invocation, program, registry) : 0;
}

function usageFault(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (!(error instanceof CommanderError)) throw error;
  if (error.code === 'commander.help') return new Refusal('Usage', 'Name a command.');
  const message = error.message.replace(/^error: /, '');
  const [unknown, word = ''] = /^unknown command '(.*?)'/.exec(message) ?? [];
  const advice = OTHER_TOOLS_WORDS.find(([words]) => words.test(word))?.[1];
  return new Refusal('Usage', advice ? `${unknown}. ${advice}` : message);
}

function withPluginCommands(onParsed: (invocation: Invocation) => void, registry: Registry): Command {
  try {
    return defineProgram(onParsed, registry);
  } catch (error) {
    throw new Refusal('InvalidPlugin', `A plugin's name or flag is taken: ${(error as Error).message.split('\n')[0]}.`);
  }
}

export function defineProgram(
  onParsed: (invocation: Invocation) => void = () => undefined,
  registry: Registry = builtIn,
  needsFlags: (command: string) => boolean = () => true,
): Command {
  const program = new Command('rollout')
    .description(
      'Releases a new version of a Kubernetes workload, watches the new pods, and puts the old version back when they fail.',
    )
    .version(packageJson.version)
    .helpCommand(false)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ outputError: () => undefined })
    .addHelpText('after', `${examplesHelp(EXAMPLES)}\n\n${EXIT_CODES_HELP}`);
  addPluginFlag(program);
  for (const definition of definitionsOf(registry)) {
    const command: Command = program
      .commandsGroup(definition.group)
      .command(definition.name)
      .description(definition.summary)
      .addHelpText('after', examplesHelp(definition.examples))
      .action(() => onParsed({ definition, words: command.args, flags: flagsOf(command) }));
    for (const [name, help] of Object.entries(definition.arguments ?? TARGET)) command.argument(name, help);
    if (needsFlags(definition.name)) {
      definition.addFlags(command, registry);
      addClusterFlags(command, definition.isReadOnly);
      addConfigFlags(command);
    }
    addPluginFlag(command);
  }
  program
    .commandsGroup('Your shell:')
    .command('completion')
    .description('Print a script that completes commands and flags')
    .addArgument(new Argument('<shell>').choices(Object.keys(COMPLETIONS)))
    .addHelpText('after', examplesHelp(COMPLETION_EXAMPLES))
    .action((shell: string) => void process.stdout.write(COMPLETIONS[shell]?.(program) ?? ''));
  return program;
}

/** `--plugin` may stand before the command that it brings. */
function flagsOf(command: Command): Flags {
  const flags = givenFlags(command);
  const earlier: string[] | undefined = command.parent?.opts().plugin;
  return earlier ? { ...flags, plugin: [...earlier, ...(flags.plugin ?? [])] } : flags;
}

/** Each switch also gets its opposite, which takes back what the file sets. */
function addConfigFlags(command: Command): void {
  for (const { long = '', negate } of command.options.filter(({ required, optional }) => !required && !optional)) {
    const opposite = negate ? long.replace('--no-', '--') : long.replace('--', '--no-');
    if (!command.options.some((each) => each.long === opposite)) command.addOption(new Option(opposite).hideHelp());
  }
  command
    .optionsGroup('Files that extend the command line:')
    .option('--config <file>', 'values for these flags, and the target (default: rollout.yaml, if it is here)')
    .option('--no-config', 'read no such file; --no-NAME turns off a single switch that it sets');
}

function examplesHelp(examples: Record<string, string>): string {
  const lines = Object.entries(examples).map(([line, effect]) => `  rollout ${line}\n      ${effect}`);
  return `\nExamples:\n${lines.join('\n')}`;
}
