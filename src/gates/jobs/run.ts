import { judgeJob } from '../../health/job.js';
import { type PodHistories, updateHistories } from '../../health/pod-history.js';
import type { Problem } from '../../health/pod-problems.js';
import { Cache } from '../../kube/cache.js';
import type { AnyObject, Pod, PodTemplate } from '../../kube/kinds.js';
import { titleOf } from '../../kube/objects.js';
import { isLive, statusesOf } from '../../kube/pods.js';
import { formatDuration } from '../../model/duration.js';
import { fail, ReconcileContext } from '../../model/reconcile-context.js';
import type { Failure } from '../../model/reconciler.js';
import { type BeforeContext, type Finding, type Made, pass } from '../gate.js';
import { JOBS } from '../shared-options.js';
import { jobFrom } from './manifest.js';

const LINES = 20;
const LOG_MS = 5000;
/** A Job's status follows its pods, which are watched, so it is read often only while none of them runs. */
const READ_MS = { running: 5000, idle: 500 };
type Job = AnyObject & { status?: { conditions?: { type: string; status: string; message?: string }[] } };

export interface JobRun {
  /** The gate's name. */
  gate: string;
  files: string[];
  timeoutMs: number;
  timeoutFlag: string;
  variables(): Promise<Record<string, string>>;
}

/**
 * Runs the Jobs one after the other. A run that was killed finds each by its name, or by the note that it has passed,
 * which is saved before the Job is deleted.
 */
export async function runJobs(run: JobRun, context: BeforeContext): Promise<Finding> {
  const { release, workload, round, marks, client } = context;
  if (context.memory.round !== round) Object.assign(context.memory, { round, jobs: {} });
  const known = context.memory.jobs as Record<string, 'started' | 'passed'>;
  for (const [index, file] of run.files.entries()) {
    if (known[index] === 'passed') continue;
    const identity = [release.key, run.gate, workload.kind, workload.name, round, index].join();
    const draft = jobFrom(context.documentIn(file), workload, { identity, marks, variables: await run.variables() });
    const job = known[index] ? await client.at(JOBS).get(draft) : await start(draft, run, context);
    if (!job) return fail(lost(draft));
    context.tell(`${known[index] ? 'waiting for' : 'running'} ${titleOf(job)}`);
    known[index] = 'started';
    await context.save();
    const { failure, pod } = await follow(job, run, context);
    const logs = pod && (await logOf(pod, context));
    if (failure) return fail({ ...failure, logs });
    for (const line of logs ?? []) context.tell(`│ ${line}`);
    known[index] = 'passed';
    await context.save();
    await context.remove(job, JOBS);
  }
  return pass(run.files.length > 1 ? 'the Jobs have succeeded' : 'the Job has succeeded');
}

async function start(draft: Made, { timeoutMs }: JobRun, context: BeforeContext): Promise<Job> {
  await context.pointAtNewConfiguration((draft.spec as { template: PodTemplate }).template, timeoutMs);
  return context.create(draft, JOBS, timeoutMs);
}

function lost(job: Made | Job): Failure {
  const hint = 'It is not run again, since it may have done its work. Check that, and release again.';
  return { reason: 'JobLost', message: `someone deleted ${titleOf(job)} before its result was known`, hint };
}

/** Waits for the Job's end. The pod is the one whose log tells most. */
async function follow(job: Job, run: JobRun, context: BeforeContext): Promise<{ failure?: Failure; pod?: Pod }> {
  const { client, signal, release } = context;
  const { namespace, uid } = job.metadata;
  using cache = new Cache(client, [
    { kind: 'Pod', namespace, labels: { matchLabels: { 'controller-uid': uid } } },
    { kind: 'Event', namespace, fields: 'type=Warning,involvedObject.kind=Pod' },
    { kind: 'Event', namespace, fields: 'reason=Pulling', fromNow: true },
    { kind: 'Event', namespace, fields: `involvedObject.uid=${uid},reason=FailedCreate` },
  ]);
  const deadline = performance.now() + run.timeoutMs;
  let histories: PodHistories = {};
  let ctx = new ReconcileContext(performance.now(), {});
  await cache.start();
  for (;;) {
    signal.throwIfAborted();
    const live: Job | undefined = await client.at(JOBS).get(job, { signal });
    if (live?.metadata.uid !== uid) return { failure: lost(job) };
    const ending = live.status?.conditions?.find(
      ({ type, status }) => /^(Complete|Failed)$/.test(type) && status === 'True',
    );
    if (ending) await cache.refresh('pods');
    const { Pod: pods = [], Event: events = [] } = cache.snapshot();
    const latest = pods.toSorted((a, b) =>
      String(b.metadata.creationTimestamp).localeCompare(String(a.metadata.creationTimestamp)),
    );
    const pod =
      latest.find(({ status }) => status?.phase === (ending?.type === 'Failed' ? 'Failed' : 'Succeeded')) ?? latest[0];
    if (ending) return { pod, failure: ending.type === 'Failed' ? failed(job, pod, ending.message) : undefined };

    histories = updateHistories(histories, pods);
    ctx = new ReconcileContext(performance.now(), ctx.stopwatches);
    const { problems, fatal } = judgeJob({ job, pods, events, histories, thresholds: release.settings }, ctx);
    if (fatal) return { pod, failure: ofTheJob(job, fatal) };
    for (const { message, detail } of problems)
      context.warn([titleOf(job), message, detail].filter(Boolean).join(': '));
    if (ctx.isPast(deadline)) return { pod, failure: timedOut(job, run, problems[0]) };
    const untilRead = pods.some(isLive) ? READ_MS.running : READ_MS.idle;
    await cache.changed(Math.min(untilRead, (ctx.wakeAt ?? deadline) - ctx.now), signal);
  }
}

/** Without its pod, which is not one to keep or to read the log of again. */
function ofTheJob(job: Job, { reason, message, detail, hint }: Problem): Failure {
  return { reason, message: `${titleOf(job)}: ${message}`, detail, hint };
}

function failedContainer(pod: Pod | undefined): ReturnType<typeof statusesOf>[number] | undefined {
  return pod && statusesOf(pod).find(({ state }) => state?.terminated?.exitCode);
}

function failed(job: Job, pod: Pod | undefined, words: string | undefined): Failure {
  const { name, state } = failedContainer(pod) ?? {};
  const { reason, exitCode, message } = state?.terminated ?? {};
  const how = reason === 'OOMKilled' ? 'ran out of memory' : `exited with code ${exitCode}`;
  return {
    reason: 'JobFailed',
    message: `${titleOf(job)} has failed${name ? `: container "${name}" ${how}` : ''}`,
    detail: message ?? words,
    hint: 'Fix what its log shows, and release again.',
  };
}

function timedOut(job: Job, { timeoutMs, timeoutFlag }: JobRun, problem: Problem | undefined): Failure {
  return {
    reason: 'JobTimeout',
    message: `${titleOf(job)} did not end within ${formatDuration(timeoutMs)}`,
    detail: problem && [problem.message, problem.detail].filter(Boolean).join(': '),
    hint: problem?.hint ?? `If it is only slow, raise ${timeoutFlag}.`,
  };
}

/** Of the container that failed, else of one that still runs, else of the first. */
async function logOf(pod: Pod, { client }: BeforeContext): Promise<string[]> {
  const running = statusesOf(pod).find(({ state }) => state?.running);
  const container = (failedContainer(pod) ?? running ?? pod.spec.containers[0])?.name;
  const query = { container, tailLines: String(LINES), limitBytes: '65536' };
  const text = await client.logs(pod, query, { signal: AbortSignal.timeout(LOG_MS) }).catch(() => '');
  return text.trim() ? text.trimEnd().split('\n') : [];
}
