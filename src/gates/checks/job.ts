import { z } from 'zod';
import { needsOf } from '../../kube/permissions.js';
import { requirePort } from '../../services/ports.js';
import { checkPreviewIsFree } from '../../services/preview.js';
import { environmentOf } from '../environment.js';
import { checks, defineGate } from '../gate.js';
import { checkPort, RUNNING_JOBS } from '../shared-options.js';

/** Runs a test inside the cluster, against a Service that has only the new pods. */
export const job = defineGate({
  name: 'check-job',
  options: z.object({
    checkJob: checks({ value: 'file', help: 'run this Job against the preview Service (repeatable)', isFile: true }),
    checkPort,
  }),
  describe: ({ checkJob }) => checkJob.map((file) => `run the Job in ${file}`),
  needs: () => [...RUNNING_JOBS, ...needsOf({ Service: ['get', 'list', 'create', 'delete'], EndpointSlice: ['list'] })],
  async prepare({ checkJob, checkPort }, preparation) {
    const { checkJobFile } = await import('../jobs/manifest.js');
    if (checkPort.length > 0) requirePort(preparation, checkPort);
    checkPreviewIsFree(preparation.workload.name, preparation.services);
    for (const file of checkJob) await checkJobFile(file, preparation);
  },
  async verify({ checkJob, checkPort }, context) {
    const [{ runJobs }, { openPreview }] = await Promise.all([import('../jobs/run.js'), import('../jobs/preview.js')]);
    const variables = async (): Promise<Record<string, string>> => ({
      ...environmentOf(context, context.sides()),
      ...(await openPreview(context, checkPort)),
    });
    const deadline = { timeoutMs: context.timeoutMs, timeoutFlag: '--check-timeout' };
    return runJobs({ gate: 'check-job', files: checkJob, variables, ...deadline }, context);
  },
});
