import { Command, CommanderError, Option } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import { definitions, type Invocation } from './definitions.js';
import { EXIT_CODES_HELP } from './exit-codes.js';
import { addClusterFlags, givenFlags } from './flags.js';

const EXAMPLES = {
  'rolling web --image shop/web:2': 'rolls back by itself if the new pods fail',
  'canary web --image shop/web:2 --weight 20': 'stops at 20% of the traffic',
  'promote web': 'finishes that canary',
  'blue-green -f k8s/': 'releases a whole application, and switches all traffic at once',
};

export async function runProgram(words: string[]): Promise<number> {
  let invocation: Invocation | undefined;
  const program = defineProgram((parsed) => {
    invocation = parsed;
  });
  try {
    program.parse(words, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode === 0) return 0;
    const message = error.code === 'commander.help' ? 'Name a command.' : error.message.replace(/^error: /, '');
    const wantsJson = /(^| )(-o[ =]?|--output[ =])json( |$)/.test(words.join(' '));
    return (await import('./usage.js')).reportUsageError(message, wantsJson);
  }
  // Help and usage errors load neither the Kubernetes client nor the YAML reader.
  return invocation ? (await import('./execute.js')).execute(invocation, program) : 0;
}

export function defineProgram(onParsed: (invocation: Invocation) => void = () => undefined): Command {
  const program = new Command('rollout')
    .description(
      'Releases a new version of a Kubernetes workload, watches the new pods, and puts the old version back when they fail.',
    )
    .version(packageJson.version)
    .helpCommand(false)
    .exitOverride()
    .configureOutput({ outputError: () => undefined })
    .addHelpText('after', `${examplesHelp(EXAMPLES)}\n\n${EXIT_CODES_HELP}`);
  for (const definition of definitions) {
    const command: Command = program
      .commandsGroup(definition.group)
      .command(definition.name)
      .description(definition.summary)
      .addHelpText('after', examplesHelp(definition.examples))
      .action(() => onParsed({ definition, words: command.args, flags: givenFlags(command) }));
    definition.addFlags(command);
    addClusterFlags(command);
    addConfigFlags(command);
  }
  return program;
}

/** Each switch also gets its opposite, which takes back what the file sets. */
function addConfigFlags(command: Command): void {
  for (const { long = '', negate } of command.options.filter(({ required, optional }) => !required && !optional)) {
    const opposite = negate ? long.replace('--no-', '--') : long.replace('--', '--no-');
    if (!command.options.some((each) => each.long === opposite)) command.addOption(new Option(opposite).hideHelp());
  }
  command
    .optionsGroup('Values from a file:')
    .option('--config <file>', 'values for these flags, and the target (default: rollout.yaml, if it is here)')
    .option('--no-config', 'read no such file; --no-NAME turns off a single switch that it sets');
}

function examplesHelp(examples: Record<string, string>): string {
  const lines = Object.entries(examples).map(([line, effect]) => `  rollout ${line}\n      ${effect}`);
  return `\nExamples:\n${lines.join('\n')}`;
}
