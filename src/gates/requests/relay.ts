import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import pRetry from 'p-retry';
import { messageOf } from '../../kube/errors.js';
import type { Pod } from '../../kube/kinds.js';
import { ForwardFailed, forward } from '../../kube/port-forward.js';
import { portOf } from '../../services/ports.js';
import type { VerifyContext } from '../gate.js';

export interface Relay extends Disposable {
  port: number;
  /** The pod of the latest connection. */
  pod?: Pod;
  /** Why a connection did not get through. */
  fault?: string;
}

/** Listens on a free port of loopback, and forwards each connection to the next new pod. */
export async function openRelay(context: VerifyContext, askedPorts: string[]): Promise<Relay> {
  const closing = new AbortController();
  const { signal } = closing;
  const open = new Set<Duplex>();
  let turn = 0;

  const connect = (): Promise<Duplex> => {
    const pods = context.sides().new;
    const pod = pods[turn++ % pods.length];
    const port = pod && portOf(pod.spec, context.workload.ports, askedPorts);
    if (!pod || !port) throw new ForwardFailed('no new pod is ready');
    relay.pod = pod;
    return forward(context.client.connection, pod, port, signal);
  };
  const serve = async (local: Socket): Promise<void> => {
    open.add(local.on('error', () => undefined).on('close', () => open.delete(local)));
    const drop = (error: unknown): void => {
      if (error instanceof ForwardFailed) relay.fault = messageOf(error);
      local.destroy();
    };
    const retries = { retries: Number.POSITIVE_INFINITY, minTimeout: 200, maxTimeout: 1000, signal };
    const onFailedAttempt = ({ error }: { error: Error }): void => context.warn(`${error.message}; trying again`);
    const remote = await pRetry(connect, { ...retries, shouldRetry: () => !local.destroyed, onFailedAttempt }).catch(
      drop,
    );
    if (!remote) return;
    if (remote.destroyed) return drop(remote.errored);
    if (local.destroyed) return void remote.destroy();
    local.on('close', () => remote.destroy());
    local.pipe(remote.on('error', drop)).pipe(local);
  };

  const server = createServer({ noDelay: true }, serve).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const relay: Relay = {
    port: (server.address() as AddressInfo).port,
    [Symbol.dispose](): void {
      closing.abort();
      server.close();
      for (const socket of open) socket.destroy();
    },
  };
  return relay;
}
