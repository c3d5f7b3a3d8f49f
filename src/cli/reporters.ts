import { appendFileSync, writeFileSync } from 'node:fs';
import type { LiveStatus } from '../engine/live-status.js';
import { messageOf, quietly } from '../kube/errors.js';
import type { ReleaseEvent } from '../model/events.js';
import type { Result } from '../model/result.js';
import { Refusal } from '../refusal.js';
import type { Invocation } from './definitions.js';
import { LineView } from './output/line-view.js';
import { LiveView } from './output/live-view.js';
import { printResult } from './output/result.js';
import { GitHub } from './pipelines/github.js';
import { checkWebhook, Notifier } from './pipelines/notifier.js';
import { Summary } from './pipelines/summary.js';
import type { Reporter } from './reporter.js';

/** All that tell of one command. None can fail it: a fault in showing a release is no reason to leave it half-way. */
export class Reporters {
  private readonly view: Reporter;
  private readonly all: Reporter[];

  constructor({ definition, flags }: Invocation) {
    const { GITHUB_ACTIONS, GITHUB_OUTPUT, GITHUB_STEP_SUMMARY, TERM, CI } = process.env;
    const isOnGitHub = GITHUB_ACTIONS === 'true';
    const logsHere = (flags.logLevel ?? 'silent') !== 'silent' && !flags.logFile;
    const isLive = process.stderr.isTTY && TERM !== 'dumb' && !CI && !isOnGitHub && !logsHere;
    const view = isLive ? new LiveView(process.stderr, !definition.isReadOnly) : new LineView();
    this.view = isOnGitHub ? new GitHub(view, GITHUB_OUTPUT) : view;
    this.all = [this.view, { end: (ended) => printResult(ended, flags.output === 'json') }];
    if (isOnGitHub && GITHUB_STEP_SUMMARY && !definition.isReadOnly)
      this.all.push(new Summary(definition.name, (markdown) => appendFileSync(GITHUB_STEP_SUMMARY, markdown)));
  }

  /** Adds those that flags ask for, and refuses any that cannot work. */
  addAskedFor({ definition, flags: { report, notify = [] } }: Invocation): void {
    this.all.push(...notify.map((url) => new Notifier(checkWebhook(url), (text) => this.warn(text))));
    if (report === undefined) return;
    try {
      appendFileSync(report, '');
    } catch (error) {
      throw new Refusal('InvalidOption', `--report cannot be written: ${messageOf(error)}.`);
    }
    this.all.push(new Summary(definition.name, (markdown) => writeFileSync(report, markdown)));
  }

  readonly emit = (event: ReleaseEvent): void => {
    for (const reporter of this.all) quietly(() => reporter.hear?.(event));
  };

  readonly show = (liveStatus: () => LiveStatus, context?: string): void =>
    quietly(() => {
      let last = liveStatus();
      const latest = (): LiveStatus => {
        last = quietly(liveStatus) ?? last;
        return last;
      };
      this.view.show?.(latest, context);
    });

  warn(text: string): void {
    this.view.hear?.({ type: 'notice', level: 'warning', text });
  }

  async end(ended: Result): Promise<void> {
    const endings = this.all.map(async (reporter) => reporter.end(ended));
    await Promise.all(endings.map((ending) => ending.catch((error: unknown) => this.warn(messageOf(error)))));
  }
}
