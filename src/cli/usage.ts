import { result } from '../model/result.js';
import { exitCodeOf } from './exit-codes.js';
import { printResult } from './output/result.js';
import { GitHub } from './pipelines/github.js';

export function reportUsageError(reason: string, message: string, asJson: boolean): number {
  const ended = result('refused', reason, message, { next: ['rollout --help'] });
  if (process.env.GITHUB_ACTIONS === 'true') new GitHub({ end: () => undefined }, process.env.GITHUB_OUTPUT).end(ended);
  printResult(ended, asJson);
  return exitCodeOf(ended);
}
