import { beforeJob } from './before-job.js';
import { command } from './command.js';
import { compare } from './compare.js';
import { job } from './job.js';
import { metric } from './metric.js';
import { grpc, http } from './requests.js';

export const gates = [http, grpc, command, job, beforeJob, metric, compare] as const;
