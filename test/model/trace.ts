import jsonPatch from 'fast-json-patch';
import { isReady, isStopping, tagOf } from './objects.js';

const UNTOLD = /^\/(status|metadata\/(resourceVersion|generation|managedFields|annotations\/deployment))/;

/** What happened and when, for a test that fails. */
export class Trace {
  private readonly entries = [];

  constructor(
    private readonly time,
    store,
  ) {
    store.listeners.add((before, after) => this.entries.push([time.now, () => describe(before, after)]));
  }

  note(line) {
    this.entries.push([this.time.now, () => line]);
  }

  toString() {
    const lines = this.entries.map(([ms, line]) => [(ms / 1000).toFixed(3).padStart(8), line()]);
    return lines
      .filter(([, line]) => line)
      .map((parts) => parts.join(' '))
      .join('\n');
  }
}

function describe(before, after) {
  const { kind, metadata } = after ?? before;
  if (kind === 'Lease' || metadata.name.startsWith('rollout-lock-')) return undefined;
  const title = `${kind.toLowerCase()}/${metadata.name}${kind === 'Pod' ? ` (${tagOf(after ?? before)})` : ''}`;
  const change = !before ? `is created${sizeOf(after)}` : after ? changeOf(before, after) : 'is gone';
  return change && `${title} ${change}`;
}

const sizeOf = ({ spec }) => (spec?.replicas === undefined ? '' : ` with ${spec.replicas} replicas`);

function changeOf(before, after) {
  if (after.kind === 'EndpointSlice') {
    const [earlier, later] = [before, after].map(({ endpoints }) =>
      endpoints.flatMap(({ conditions, targetRef }) => (conditions.ready ? targetRef.name : [])).join(' '),
    );
    return earlier !== later && `has ${later || 'nothing'}`;
  }
  if (after.kind === 'Pod' && isStopping(after) !== isStopping(before)) return 'stops';
  if (after.kind === 'Pod' && isReady(after) !== isReady(before)) return isReady(after) ? 'is ready' : 'is not ready';
  const operations = jsonPatch.compare(before, after).filter(({ path }) => !UNTOLD.test(path));
  return operations.map(({ path, value }) => `${path}=${JSON.stringify(value)?.slice(0, 60) ?? '-'}`).join(' ');
}
