import pMap from 'p-map';
import type { Session } from '../engine/session.js';
import type { Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import type { Workload } from '../kube/kinds.js';
import { titleOf } from '../kube/objects.js';
import { historyOf, latestChange, type Past } from '../reconcilers/history.js';
import type { CommandArgs } from './args.js';
import type { Change } from './change.js';
import { CRON_JOBS, takesImage } from './images.js';
import type { ResolvedTarget } from './target.js';

type Asked = Pick<CommandArgs, 'target'> & { change: Change };

interface Selection {
  workloads: Workload[];
  /** A note for each match that is left out. */
  notes: { workload: string; text: string }[];
}

/** The workloads that a change is for, among those that its target matches. */
export async function chooseTargets(session: Session, args: Asked, { workloads }: ResolvedTarget): Promise<Selection> {
  if (args.change.undo && !args.change.app && workloads.length > 1) return ofLatestRelease(session.client, workloads);
  return { workloads, notes: await notesOnCronJobs(session, args) };
}

/** Taking each workload one revision back could bring together versions that never ran together. */
async function ofLatestRelease(client: Client, all: Workload[]): Promise<Selection> {
  const withHistory = async (workload: Workload): Promise<Past> => ({
    workload,
    history: await historyOf(client, workload),
  });
  const chosen = latestChange(await pMap(all, withHistory, { concurrency: 8 }));
  if (!chosen) return { workloads: all, notes: [] };
  const what = chosen.id === undefined ? 'the latest change' : `the latest release, ${chosen.id},`;
  const text = `${what} did not change it, so it stays as it is`;
  const left = all.filter((workload) => !chosen.workloads.includes(workload));
  return { workloads: chosen.workloads, notes: left.map((workload) => ({ workload: titleOf(workload), text })) };
}

async function notesOnCronJobs({ client, namespace }: Session, args: Asked): Promise<Selection['notes']> {
  const { target, change } = args;
  if (target.selector === undefined || change.images.length === 0) return [];
  const filter = { labelSelector: target.selector };
  const cronJobs = await client.at(CRON_JOBS).list('CronJob', namespace, filter).catch(ignoring(403));
  const text = 'it matches the selector, and keeps its image: a CronJob is released only with -f';
  return (cronJobs ?? [])
    .filter((cronJob) => change.images.some((each) => takesImage(cronJob, each)))
    .map((cronJob) => ({ workload: titleOf(cronJob), text }));
}
