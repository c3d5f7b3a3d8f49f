import { Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import traefikService from '../../examples/plugins/traefik-service.js';
import { exitCodeOf } from '../../src/cli/exit-codes.js';
import { eventLines } from '../../src/cli/output/events.js';
import { answerLines, endingLines } from '../../src/cli/output/result.js';
import { defineProgram } from '../../src/cli/program.js';
import { builtIn, withPlugins } from '../../src/commands/registry.js';
import { run } from '../../src/commands/run.js';
import { SILENT } from '../../src/kube/log.js';
import { Network } from './network.js';
import { copyOf } from './objects.js';

const KUBECONFIG = fileURLToPath(new URL('kubeconfig.yaml', import.meta.url));

function requestIn(args) {
  let request: object;
  const onParsed = ({ definition, words, flags }) => {
    request = { name: definition.name, words, options: flags };
  };
  defineProgram(onParsed, builtIn, (name) => name === args[0]).parse(args, { from: 'user' });
  return request;
}

/** One run of the real command, in this process, with the same face as one that is spawned. */
export class Command {
  readonly output = { stdout: '', stderr: '' };
  readonly child = { kill: (signal = 'SIGTERM') => this.kill(signal), pid: process.pid, exitCode: null };
  readonly network;
  /** Its code has returned, which after a kill is later than its end. */
  hasUnwound = false;
  private readonly interruption = new AbortController();
  private signal;
  private ending;

  constructor(
    private readonly cluster,
    readonly args,
    input = '',
  ) {
    // As a flag, it would show in the commands that a result suggests. vitest resets it for each file.
    process.env.KUBECONFIG = KUBECONFIG;
    const request = requestIn(args);
    this.network = new Network(cluster);
    cluster.trace.note(`$ rollout ${args.join(' ')}`);
    // Until it connects, the command has this process's stdin to itself.
    cluster.time.standStillFor(async () => {
      const stdin = Object.getOwnPropertyDescriptor(process, 'stdin');
      Object.defineProperty(process, 'stdin', { configurable: true, get: () => Readable.from([input]) });
      await new Promise((onConnected) => void this.run(request, onConnected).finally(onConnected));
      Object.defineProperty(process, 'stdin', stdin);
    });
  }

  get hasEnded() {
    return this.ending !== undefined;
  }

  get ended() {
    return this.cluster.time.until(
      () => this.ending,
      () => `the end of the command:\n${this.output.stderr}`,
    );
  }

  /** Resolves once the command has said this, and rejects if it exits first. */
  async said(pattern) {
    await this.cluster.time.until(() => this.ending ?? pattern.test(this.output.stderr));
    if (!pattern.test(this.output.stderr))
      throw new Error(`The command exited without saying ${pattern}:\n${this.output.stderr}`);
  }

  kill(signal) {
    if (!['SIGINT', 'SIGTERM', 'SIGKILL'].includes(signal)) throw new Error(`The model has no ${signal}.`);
    if (this.ending) return;
    this.cluster.trace.note(signal);
    this.signal ??= signal;
    if (signal === 'SIGKILL') this.end({ code: null, signal });
    this.interruption.abort();
  }

  private async run(request, onConnected) {
    const emit = (event) => {
      if (event.type === 'connected') onConnected();
      this.print(eventLines(event));
    };
    const { transport } = this.network;
    // It loads no file, and knows one plugin.
    const registry = withPlugins(this.args.some((word) => word.endsWith('traefik-service.js')) ? [traefikService] : []);
    const result = await run(request, registry, { transport, log: SILENT, emit, signal: this.interruption.signal });
    this.hasUnwound = true;
    if (this.ending) return;
    this.print([...('diff' in result ? answerLines(result) : []), ...endingLines(result)]);
    this.output.stdout = JSON.stringify(result, null, 2);
    this.end({ code: exitCodeOf(result, this.signal), signal: null, json: copyOf(result) });
  }

  private print(lines) {
    for (const line of this.ending ? [] : lines) {
      this.output.stderr += `${line}\n`;
      this.cluster.trace.note(`> ${line}`);
    }
  }

  /** Nothing that is left of the command reaches the cluster or the output any more. */
  private end(ending) {
    this.ending = { ...ending, ...this.output };
    this.child.exitCode = ending.code;
    this.network.cut();
  }
}
