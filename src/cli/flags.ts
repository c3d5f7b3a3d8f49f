import { type Command, Option } from 'commander';
import type { z } from 'zod';
import { clusterOptions } from '../commands/cluster-options.js';
import { besidePlugins, type Registry } from '../commands/registry.js';
import type { Options } from '../commands/request.js';
import type { GateCatalog } from '../gates/catalog.js';
import { chartOptions, revisionOptions } from '../manifests/charts/options.js';
import { flagName, flagTextOf } from '../model/options.js';
import { settings } from '../model/settings.js';

const LOG_LEVELS = ['silent', 'error', 'warn', 'info', 'debug'];
const HELM_GROUP = 'Helm charts:';
const THRESHOLDS = ['crashLimit', 'readyCrashLimit', 'pullLimit', 'pullDeniedLimit', 'blockedTimeout'];

export const USUAL_CONFIG = 'rollout.yaml';

/** With those that only the command line has. */
export interface Flags extends Options {
  output?: 'text' | 'json';
  logLevel?: string;
  logFile?: string;
  report?: string;
  notify?: string[];
  plugin?: string[];
}

const schemas = new WeakMap<Option, z.ZodType>();

/** The schema that a flag was made from, so that its value in rollout.yaml can be checked where it is written. */
export function schemaOf(option: Option): z.ZodType | undefined {
  return schemas.get(option);
}

function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function addChangeFlags(command: Command, registry: Registry): void {
  command
    .option('--image <[container=]ref>', 'the new image (repeatable)', repeated)
    .option('-f, --filename <file|dir|url|->', 'manifests to release (repeatable)', repeated)
    .option('-k, --kustomize <dir>', 'a kustomization to build and release (repeatable)', repeated)
    .option('-R, --recursive', 'read the folders within those that -f names too')
    .option('--with <deploy/name>', 'a second Deployment of your own, which runs the new version')
    .option('--wait', 'also wait for Jobs, claims, load balancers and custom objects, as --app does');
  addPruningFlags(command);
  addSchemaFlags(command.optionsGroup(HELM_GROUP), besidePlugins(chartOptions.shape, registry));
  addRevisionFlags(command, registry);
}

export function addRevisionFlags(command: Command, registry: Registry): Command {
  addSchemaFlags(command.optionsGroup(HELM_GROUP), besidePlugins(revisionOptions.shape, registry));
  return command.optionsGroup('Options:');
}

export function addPruningFlags(command: Command): Command {
  return command
    .option('--no-prune', 'with --app: keep what the manifests have dropped, until a later release')
    .option('--allow-prune-all', 'with --app: accept manifests that are empty, or have none of its workloads');
}

/** For every command that starts a release. */
export function addReleaseFlags(command: Command): void {
  command
    .option('-m, --message <text>', 'the change cause, for `kubectl rollout history`')
    .option('--service <name>', 'a Service to switch (repeatable; default: all that select the pods)', repeated)
    .option('--replace', 'first abort another release that is under way')
    .option('--dry-run', 'print the plan, the change and the warnings, and change nothing')
    .option('--allow-gitops', 'release even though a GitOps controller manages the workload');
}

/** A flag for each option of a schema. Defaults stay in the schema, so only what the user wrote is passed on. */
export function addSchemaFlags(command: Command, shape: Record<string, z.ZodType>): void {
  for (const [key, schema] of Object.entries(shape)) {
    const { value, help, repeatable } = flagTextOf(schema) ?? { value: 'value', help: '' };
    const name = flagName(key);
    const isOnByDefault = !value && schema.safeParse(undefined).data === true;
    const option = new Option(value ? `${name} <${value}>` : isOnByDefault ? name.replace('--', '--no-') : name, help);
    if (repeatable) option.argParser(repeated);
    schemas.set(option, schema);
    command.addOption(THRESHOLDS.includes(key) ? option.helpGroup('When a pod counts as failed:') : option);
  }
}

/** For every command that takes a release forwards. */
export function addForwardFlags(command: Command, gates: GateCatalog): void {
  addGateFlags(command, gates);
  addSchemaFlags(command.optionsGroup('Several clusters:'), clusterOptions.shape);
  command.optionsGroup('Options:');
}

export function addGateFlags(command: Command, gates: GateCatalog): void {
  addSchemaFlags(
    command.optionsGroup('Gates (a repeatable value may begin with deploy/NAME= to be for that workload):'),
    gates.options.shape,
  );
  command.optionsGroup('Options:');
}

export function addSettingsFlags(command: Command, without: (keyof typeof settings.shape)[]): void {
  addSchemaFlags(
    command,
    Object.fromEntries(Object.entries(settings.shape).filter(([key]) => !without.some((each) => each === key))),
  );
}

export function addTargetFlags(command: Command, idHelp?: string): void {
  command.option('-l, --selector <labels>', 'choose workloads by their labels, instead of a target');
  command.option('--app <name>', 'a named application, which keeps a history and is pruned');
  if (idHelp) command.option('--id <id>', idHelp);
}

export function addClusterFlags(command: Command, isReadOnly = false): void {
  command
    .optionsGroup('Cluster and output:')
    .option('-n, --namespace <name>', "the namespace (default: the context's)")
    .option('--context <name>', "the kubeconfig's context to use (repeatable, for several clusters)", repeated)
    .option('--kubeconfig <file>', 'the kubeconfig (default: $KUBECONFIG, or ~/.kube/config)')
    .addOption(
      new Option('-o, --output <format>', 'json prints one object on stdout, on every exit').choices(['text', 'json']),
    )
    .addOption(
      new Option('--log-level <level>', 'structured logs (default: silent, or info with --log-file)').choices(
        LOG_LEVELS,
      ),
    )
    .option('--log-file <file>', 'append the logs here instead of stderr')
    .option('--report <file>', 'write a summary in Markdown, with the timeline, the diff and any failure');
  if (!isReadOnly) command.option('--notify <url>', 'post start, pause and end to this webhook (repeatable)', repeated);
}

export function addPluginFlag(command: Command): void {
  command.option('--plugin <file>', 'load a strategy, a gate or a router from this module (repeatable)', repeated);
}

export function givenFlags(command: Command): Flags {
  return Object.fromEntries(
    Object.entries(command.opts()).filter(([key]) => command.getOptionValueSource(key) === 'cli'),
  );
}
