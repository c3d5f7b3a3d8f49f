import { beforeJob } from './before-job.js';
import { command } from './command.js';
import { compare } from './compare.js';
import { http } from './http.js';
import { job } from './job.js';
import { metric } from './metric.js';

export const gates = [http, command, job, beforeJob, metric, compare] as const;
