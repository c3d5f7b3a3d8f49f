import { gunzipSync } from 'node:zlib';

/** What the release's record says of it, read in the stored format and not through the source's types. */
export class RecordReader {
  /** The last that was saved, also once the record is gone. */
  state;
  /** What the planner decided for each member. */
  specs;
  isUnderWay = false;
  hasTurnedBack = false;
  hasBegunCommit = false;

  constructor(store) {
    store.listeners.add((before, after) => {
      const { kind, type, data } = after ?? before;
      if (type === 'kube-rollout/release' && after) {
        this.specs = JSON.parse(gunzipSync(Buffer.from(data.chunk, 'base64')));
        this.isUnderWay = true;
      }
      if (kind !== 'ConfigMap' || data?.savedBy === undefined) return;
      this.state = JSON.parse(data['release.json']);
      this.isUnderWay &&= after !== undefined;
      this.hasTurnedBack ||= ['aborting', 'failing'].includes(this.state.phase);
      this.hasBegunCommit ||= this.state.plan[this.state.place].kind === 'commit';
    });
  }

  /** The kind of the step under way, or of the last one, unless the release has turned back. */
  get step() {
    return this.hasTurnedBack ? undefined : this.state?.plan[this.state.place].kind;
  }

  get hasSucceeded() {
    return !this.isUnderWay && this.state?.phase === 'running';
  }

  specOf(name) {
    return this.specs?.[this.state.members.findIndex((each) => each.name === name && each.role !== 'object')];
  }
}
