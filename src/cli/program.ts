import { Command, CommanderError } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import { strategies } from '../../strategies/index.js';
import type { Strategy } from '../plugin.js';
import type { Invocation } from './execute.js';
import { EXIT_CODES_HELP } from './exit-codes.js';
import { addChangeFlags, addCommonFlags, addSchemaFlags, addSettingsFlags, givenFlags } from './flags.js';

const FOLLOW_UPS = {
  promote: {
    summary: 'Finish a paused release, keeping the pods that were tested',
    examples: {
      'promote web': 'moves all traffic to the new version',
      'promote web --id 3f9c01ab77': 'only if that release is the one under way',
    },
  },
  abort: {
    summary: 'Undo the release under way',
    examples: { 'abort web': 'moves the traffic back, then stops the new pods' },
  },
  resume: {
    summary: 'Go on with a release whose run was killed',
    examples: { 'resume web': 'goes on as far as the next pause' },
  },
  status: {
    summary: 'Show revisions, pods, traffic and the release under way',
    examples: { 'status web': 'for people', 'status web -o json': 'for programs' },
  },
};
export type FollowUp = keyof typeof FOLLOW_UPS;

const EXAMPLES = {
  'rolling web --image shop/web:2': 'rolls back by itself if the new pods fail',
  'canary web --image shop/web:2 --weight 20': 'stops at 20% of the traffic',
  'promote web': 'finishes that canary',
  'blue-green web --image shop/web:3': 'switches all traffic at once',
};

export async function runProgram(words: string[]): Promise<number> {
  let invocation: Invocation | undefined;
  try {
    defineProgram((parsed) => {
      invocation = parsed;
    }).parse(words, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode === 0) return 0;
    const message = error.code === 'commander.help' ? 'Name a command.' : error.message.replace(/^error: /, '');
    const wantsJson = /(^| )(-o[ =]?|--output[ =])json( |$)/.test(words.join(' '));
    return (await import('./execute.js')).reportUsageError(message, wantsJson);
  }
  // Help and usage errors never load the Kubernetes client.
  return invocation ? (await import('./execute.js')).execute(invocation) : 0;
}

function defineProgram(onParsed: (invocation: Invocation) => void): Command {
  const program = new Command('rollout')
    .description(
      'Releases a new version of a Kubernetes workload, watches the new pods, and puts the old version back when they fail.',
    )
    .version(packageJson.version)
    .exitOverride()
    .configureOutput({ outputError: () => undefined })
    .addHelpText('after', `${examplesHelp(EXAMPLES)}\n\n${EXIT_CODES_HELP}`);
  const add = (
    action: Strategy | FollowUp,
    name: string,
    { summary, examples }: Pick<Strategy, 'summary' | 'examples'>,
  ): Command =>
    program
      .command(name)
      .description(summary)
      .addHelpText('after', examplesHelp(examples))
      .action((target: string[], _: unknown, command: Command) =>
        onParsed({ action, target, flags: givenFlags(command) }),
      );

  program.commandsGroup('Strategies:');
  for (const strategy of strategies) {
    const command = add(strategy, strategy.name, strategy);
    addChangeFlags(command);
    addSchemaFlags(command, strategy.options.shape);
    addSettingsFlags(command, ['drain']);
    addCommonFlags(command, 'name the release, or insist on the one under way (default: a random id)');
  }
  program.commandsGroup('A release under way:');
  for (const name of Object.keys(FOLLOW_UPS) as FollowUp[]) {
    const command = add(name, name, FOLLOW_UPS[name]);
    if (name !== 'status') addSettingsFlags(command, name === 'abort' ? ['settle', 'rollback'] : []);
    addCommonFlags(command, 'refuse unless this is the release under way');
  }
  return program;
}

function examplesHelp(examples: Record<string, string>): string {
  const lines = Object.entries(examples).map(([line, effect]) => `  rollout ${line}\n      ${effect}`);
  return `\nExamples:\n${lines.join('\n')}`;
}
