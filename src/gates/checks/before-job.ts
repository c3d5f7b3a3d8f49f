import { z } from 'zod';
import { flag } from '../../model/options.js';
import { atLeast } from '../../model/settings.js';
import { environmentOf } from '../environment.js';
import { checks, defineGate } from '../gate.js';
import { RUNNING_JOBS } from '../shared-options.js';

/** Runs a Job, such as a migration, before any pod changes. A rollback does not undo what it did. */
export const beforeJob = defineGate({
  name: 'before-job',
  options: z.object({
    beforeJob: checks({
      value: 'file',
      help: 'run this Job once, before any pod changes (repeatable)',
      goesTo: 'first default',
      isFile: true,
    }),
    beforeJobTimeout: flag(atLeast(1000).prefault('1h'), {
      value: 'duration',
      help: 'how long that Job may take (default: 1h)',
    }),
  }),
  describe: ({ beforeJob }) => beforeJob.map((file) => `run the Job in ${file} before any pod changes`),
  needs: () => RUNNING_JOBS,
  async prepare({ beforeJob }, preparation) {
    const { checkJobFile } = await import('../jobs/manifest.js');
    for (const file of beforeJob) await checkJobFile(file, preparation);
  },
  async before({ beforeJob, beforeJobTimeout }, context) {
    const { runJobs } = await import('../jobs/run.js');
    const variables = async (): Promise<Record<string, string>> => environmentOf(context);
    const deadline = { timeoutMs: beforeJobTimeout, timeoutFlag: '--before-job-timeout' };
    return runJobs({ gate: 'before-job', files: beforeJob, variables, ...deadline }, context);
  },
});
