import { result } from '../release/result.js';
import { exitCodeOf } from './exit-codes.js';
import { printResult } from './report.js';

export function reportUsageError(message: string, asJson: boolean): number {
  const ended = result('refused', 'Usage', message, { next: ['rollout --help'] });
  printResult(ended, asJson);
  return exitCodeOf(ended);
}
