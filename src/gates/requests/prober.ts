import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { messageOf } from '../../kube/errors.js';
import type { Pod } from '../../kube/kinds.js';
import { nameOf } from '../../kube/objects.js';
import { isLive } from '../../kube/pods.js';
import { ForwardFailed, forward, secured } from '../../kube/port-forward.js';
import { excerpt } from '../../manifests/manifest.js';
import { formatDuration } from '../../model/duration.js';
import { NoAnswer } from '../../model/no-answer.js';
import { portOf } from '../../services/ports.js';
import type { BeforeContext } from '../gate.js';
import type { Check } from './check.js';

const AT_ONCE = 4;
const RETRY_MS = 500;
const MOST_IDLE = 32;
/** A server may close a connection that is idle for longer, and that must not count as its error. */
const IDLE_MS = 1000;

export interface Sample {
  pod: Pod;
  ms: number;
  /** Absent if the response was as expected. */
  fault?: string;
  body?: string;
}

interface Link {
  stream: Duplex;
  pod: Pod;
  usedAt: number;
}

/** Sends requests to pods in turn, by port-forward. One that never reached a pod is sent again, and not counted. */
export class Prober {
  private idle: Link[] = [];
  private turn = 0;
  private answeredAt = performance.now();
  private readonly closing = new AbortController();
  private readonly signal: AbortSignal;

  constructor(
    private readonly check: Check,
    private readonly context: BeforeContext,
    private readonly pods: () => Pod[],
  ) {
    this.signal = AbortSignal.any([context.signal, this.closing.signal]);
  }

  /** It throws `NoAnswer` once no pod has been reached for the gate's timeout. */
  send(count: number): Promise<Sample[]> {
    return pMap(Array.from({ length: count }), () => this.sample(this.turn++), { concurrency: AT_ONCE });
  }

  [Symbol.dispose](): void {
    this.closing.abort();
    for (const { stream } of this.idle.splice(0)) stream.destroy();
  }

  /** It keeps to its pod, so that one which cannot be reached is not covered for by the others. */
  private async sample(turn: number): Promise<Sample> {
    for (;;) {
      const pods = this.pods().toSorted((a, b) => nameOf(a).localeCompare(nameOf(b)));
      const pod = pods[turn % pods.length];
      try {
        if (!pod) throw new ForwardFailed('no pod is ready');
        const sample = await this.ask(pod);
        this.answeredAt = performance.now();
        return sample;
      } catch (error) {
        this.signal.throwIfAborted();
        if (!(error instanceof ForwardFailed)) throw error;
        if (performance.now() - this.answeredAt > this.context.timeoutMs) {
          throw new NoAnswer({
            reason: 'PortForwardFailed',
            message: `the pods could not be reached for ${formatDuration(this.context.timeoutMs)}`,
            detail: error.message,
            hint: 'Try `kubectl port-forward`. The app must listen on localhost too, at the port of --check-port.',
          });
        }
        this.context.warn(`${error.message}; trying again`);
        await sleep(RETRY_MS, null, { signal: this.signal });
      }
    }
  }

  private async ask(pod: Pod): Promise<Sample> {
    const { client, workload } = this.context;
    const { signal, check } = this;
    const port = portOf(pod.spec, workload.ports, check.ports);
    if (!port) throw new ForwardFailed(`pod ${nameOf(pod)} lacks the port`);
    const reused = this.reuse(pod);
    let stream = reused ?? (await forward(client.connection, pod, port, signal));
    let began = performance.now();
    try {
      // As with the kubelet's probes, no certificate is for this name. The API server vouches for the pod.
      if (check.tls && !reused) stream = await secured(stream, { ...check.tls, rejectUnauthorized: false }, signal);
      began = performance.now();
      const { receivedAt, isReusable, fault, body } = await check.ask(stream, port, signal);
      if (isReusable && !signal.aborted) this.idle.push({ stream, pod, usedAt: receivedAt });
      else stream.destroy();
      if (this.idle.length > MOST_IDLE) this.idle.shift()?.stream.destroy();
      return { pod, ms: receivedAt - began, fault, body };
    } catch (error) {
      const ms = performance.now() - began;
      stream.destroy();
      if (error instanceof ForwardFailed || signal.aborted) throw error;
      // A pod that is evicted drops its connections, which is not the version's fault.
      const now = await client.get(pod, { signal });
      if (now?.metadata.uid !== pod.metadata.uid || !isLive(now)) throw new ForwardFailed('a pod is stopping');
      return { pod, ms, fault: excerpt(messageOf(error)) };
    }
  }

  private reuse(pod: Pod): Duplex | undefined {
    for (const { stream, usedAt } of this.idle) if (performance.now() - usedAt > IDLE_MS) stream.destroy();
    const open = this.idle.filter(({ stream }) => stream.readable && stream.writable);
    const link = open.find((each) => each.pod.metadata.uid === pod.metadata.uid);
    this.idle = open.filter((each) => each !== link);
    return link?.stream;
  }
}

/** A line for each kind of failure, with the start of one response. */
export function evidenceOf(samples: Sample[]): string[] {
  const failed = samples.filter(({ fault }) => fault);
  return [...new Set(failed.map(({ fault }) => fault))].slice(0, 5).map((fault) => {
    const alike = failed.filter((each) => each.fault === fault);
    const body = alike[0]?.body?.trim();
    return `${alike.length} × ${fault}${body ? `: ${body}` : ''}`;
  });
}
