import { type Command, Option } from 'commander';
import { besidePlugins, type Registry } from '../commands/registry.js';
import { watchOptions } from '../commands/watch-options.js';
import { guardOptions } from '../guard/options.js';
import { settings } from '../model/settings.js';
import type { Strategy } from '../plugin.js';
import {
  addChangeFlags,
  addForwardFlags,
  addGateFlags,
  addPruningFlags,
  addReleaseFlags,
  addRevisionFlags,
  addSchemaFlags,
  addSettingsFlags,
  addTargetFlags,
  type Flags,
} from './flags.js';

/** A command's text and flags. What it does is in `commands/work.ts`, which help and usage errors never load. */
export interface Definition extends Pick<Strategy, 'name' | 'summary' | 'examples'> {
  group: string;
  /** It writes nothing, so a signal simply ends it. */
  isReadOnly?: boolean;
  /** What a signal makes it do, if that is not to roll back. */
  onSignal?: string;
  /** With their help. Left out, the command takes a target. */
  arguments?: Record<string, string>;
  addFlags(command: Command, registry: Registry): void;
}

export interface Invocation {
  definition: Definition;
  /** The words after the command's name. */
  words: string[];
  flags: Flags;
}

const NAMES_THE_RELEASE = 'name the release, or insist on the one under way (default: a random id)';
const INSISTS = 'refuse unless this is the release under way';

function forStrategy(strategy: Strategy): Definition {
  const { name, summary = '', examples = {}, options } = strategy;
  const addFlags = (command: Command, all: Registry): void => {
    const registry = { ...all, strategies: [strategy] };
    addChangeFlags(command, registry);
    addReleaseFlags(command);
    addSchemaFlags(command, options.shape);
    addSettingsFlags(command, ['drain']);
    addTargetFlags(command, NAMES_THE_RELEASE);
    addForwardFlags(command, registry.gates);
    addGuardFlags(command, registry);
  };
  return { name, summary, examples, group: 'Strategies:', addFlags };
}

function addGuardFlags(command: Command, registry: Registry): void {
  addSchemaFlags(command.optionsGroup('A guard in the cluster:'), besidePlugins(guardOptions.shape, registry));
  command.optionsGroup('Options:');
}

function addFollowUpFlags(command: Command, without: Parameters<typeof addSettingsFlags>[1] = []): void {
  addSettingsFlags(command, without);
  addTargetFlags(command, INSISTS);
}

function addOnwardFlags(command: Command, registry: Registry): void {
  addFollowUpFlags(command);
  addForwardFlags(command, registry.gates);
}

function addRevisingFlags(command: Command, registry: Registry): void {
  const { strategies } = registry;
  const choice = new Option(
    '--strategy <name>',
    "how to release it (default: rolling, or recreate if that is the Deployment's own)",
  );
  command.addOption(choice.choices(strategies.map(({ name }) => name)));
  addReleaseFlags(command);
  addSchemaFlags(command, Object.assign({}, ...strategies.map(({ options }) => options.shape)));
  addSettingsFlags(command, ['drain']);
  addTargetFlags(command, 'name the release, which also makes a retried job harmless (default: a random id)');
  addForwardFlags(command, registry.gates);
  addGuardFlags(command, registry);
}

function addDirectFlags(command: Command): void {
  command.option('--dry-run', 'say what would happen, and change nothing');
  addSchemaFlags(command, { timeout: settings.shape.timeout });
}

const UNDER_WAY = 'A release under way:';
const REVISIONS = 'Revisions:';
const BY_HAND = 'By hand:';

export function definitionsOf({ strategies }: Registry): Definition[] {
  return [...strategies.map(forStrategy), ...OTHERS];
}

const OTHERS: Definition[] = [
  {
    name: 'promote',
    group: UNDER_WAY,
    summary: 'Go on past a pause, keeping the pods that were tested',
    examples: {
      'promote web': 'moves all traffic to the new version',
      'promote web --id 3f9c01ab77': 'only if that release is the one under way',
      'promote web --now': 'ends the hold that a running release is in',
    },
    addFlags: (command, registry) =>
      addOnwardFlags(
        command
          .option('--now', 'end the present wait; the gates must still pass')
          .option('--detach', 'leave the later holds to the guard of a detached release, and exit'),
        registry,
      ),
  },
  {
    name: 'pause',
    group: UNDER_WAY,
    summary: 'Hold a running release at its step, until `promote` or `abort`',
    examples: { 'pause web': 'reaches the run wherever it is' },
    onSignal: 'leaving',
    addFlags: (command) => {
      const { waitForLock, lockDuration } = settings.shape;
      addSchemaFlags(command, { waitForLock, lockDuration });
      addTargetFlags(command, INSISTS);
    },
  },
  {
    name: 'watch',
    group: UNDER_WAY,
    summary: 'Look after a paused release until it ends, and roll it back if it fails',
    examples: {
      'watch web': 'exits 0 on a promotion, and 1 on a rollback',
      'watch web --once': 'judges the pods and runs the gates once',
    },
    onSignal: 'leaving the release as it is',
    addFlags: (command, registry) => {
      addSchemaFlags(command, besidePlugins(watchOptions.shape, { ...registry, strategies: [] }));
      addFollowUpFlags(command, ['waitForLock']);
      addGateFlags(command, registry.gates);
    },
  },
  {
    name: 'abort',
    group: UNDER_WAY,
    summary: 'Undo the release under way, also while another run has it',
    examples: { 'abort web': 'moves the traffic back, then stops the new pods' },
    addFlags: (command) => addFollowUpFlags(command, ['settle', 'rollback', 'keepFailed', 'expire']),
  },
  {
    name: 'resume',
    group: UNDER_WAY,
    summary: 'Go on with a release whose run was killed',
    examples: { 'resume web': 'goes on as far as the next pause' },
    addFlags: addOnwardFlags,
  },
  {
    name: 'status',
    group: UNDER_WAY,
    summary: 'Show revisions, pods, traffic and the release under way',
    examples: {
      'status web': 'for people',
      'status web -o json': 'for programs',
      'status web --check': 'exits 1 if the new version fails, or a Service has no endpoints',
      'status web --watch': 'follows a release that runs elsewhere',
      'status --app shop': 'also says what has drifted from its revision',
      'status -A': 'lists all releases under way',
    },
    isReadOnly: true,
    addFlags: (command) =>
      addTargetFlags(
        command
          .option('-w, --watch', 'follow the release under way to its end, and exit 1 if it fails')
          .option('--check', 'exit 1 if the new version is failing, or a Service has no endpoints')
          .option('-A, --all-namespaces', 'list the releases under way in the whole cluster'),
        INSISTS,
      ),
  },
  {
    name: 'history',
    group: REVISIONS,
    summary: 'List the revisions, and how each release ended',
    examples: {
      'history web': 'time, outcome, images and cause of each',
      'history --app shop': 'each release of an app, the failed and aborted ones too',
      'history web --revision 4': 'what changed in that one',
    },
    isReadOnly: true,
    addFlags: (command) => addTargetFlags(command.option('--revision <number>', 'show what changed in this revision')),
  },
  {
    name: 'undo',
    group: REVISIONS,
    summary: 'Release an earlier revision',
    examples: {
      'undo web': 'goes to the last revision that worked',
      'undo --app shop': 'releases all the manifests of the revision before this one',
      'undo web --to-revision 3 --strategy blue-green': 'goes to that one, and drops no request',
    },
    addFlags: (command, registry) =>
      addRevisingFlags(
        addPruningFlags(
          addRevisionFlags(command, registry).option(
            '--to-revision <number>',
            'the revision to go to (default: the last that worked)',
          ),
        ),
        registry,
      ),
  },
  {
    name: 'restart',
    group: REVISIONS,
    summary: 'Replace all pods, with the same version',
    examples: {
      'restart web': 'rolls back if the new pods fail',
      'restart -l tier=front --drain 5s': 'every match, and drops no request',
    },
    addFlags: addRevisingFlags,
  },
  {
    name: 'switch',
    group: BY_HAND,
    summary: 'Move a Service between two Deployments of your own',
    examples: { 'switch web version=green': 'refuses if no ready pod has that label' },
    arguments: { '<service>': 'web or svc/web', '<key=value>': 'the label to set in its selector' },
    addFlags: (command) =>
      addDirectFlags(command.option('--allow-gitops', 'switch even though a GitOps controller manages the Service')),
  },
  {
    name: 'isolate',
    group: BY_HAND,
    summary: 'Take a pod out of its Services and its controller, and leave it running',
    examples: { 'isolate web-7c9f5d-x2k4p': 'its controller starts another in its place' },
    arguments: { '<pod>': 'its name, or pod/NAME' },
    addFlags: addDirectFlags,
  },
];
