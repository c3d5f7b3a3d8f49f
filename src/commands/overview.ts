import { describeState, type ReleaseStatus } from '../engine/live-status.js';
import type { Session } from '../engine/session.js';
import { type ConfigMap, RESOURCES } from '../kube/kinds.js';
import { RECORD_SELECTOR } from '../kube/marks.js';
import { isDeleted, titleOf } from '../kube/objects.js';
import { type Result, result } from '../model/result.js';
import { Refusal } from '../refusal.js';
import { decodeState } from '../store/codec.js';
import { watchersOn } from '../store/notes.js';
import { addressesOf } from '../store/state.js';

export interface Overview extends Result {
  releases: (ReleaseStatus & { namespace: string; workloads: string[] })[];
}

/** Every release under way in the cluster. A record that cannot be read is warned of, and hides no other. */
export async function overview({ client, emit }: Session): Promise<Overview> {
  const everywhere = client.at({ ...RESOURCES.ConfigMap, isClusterWide: true });
  const all = await everywhere.list('ConfigMap', '', { labelSelector: RECORD_SELECTOR });
  const describe = (record: ConfigMap): Overview['releases'] => {
    const { namespace } = record.metadata;
    try {
      const state = decodeState(record);
      return [
        {
          namespace,
          workloads: addressesOf(state, namespace, 'workloads').map(titleOf),
          ...describeState(state, watchersOn(record)),
        },
      ];
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      emit({ type: 'notice', level: 'warning', text: `in namespace "${namespace}": ${error.message}` });
      return [];
    }
  };
  const releases = all.filter((each) => !isDeleted(each) && !each.data?.home).flatMap(describe);
  const { length } = releases;
  const count = length === 0 ? 'No release is' : length === 1 ? '1 release is' : `${length} releases are`;
  return { ...result('unchanged', length > 0 ? 'UnderWay' : 'NothingUnderWay', `${count} under way.`), releases };
}
