import { ApiServer } from './api-server.js';
import { syncDeployments } from './deployment-controller.js';
import { syncEndpointSlices } from './endpoint-slices.js';
import { kubelets } from './kubelet.js';
import { syncReplicaSets } from './replica-set-controller.js';

const TICK_MS = 100;
/** The longest that a controller or a watch falls behind. */
export const LAG_MS = 300;

/** The API server, and the actors around it, which take their turns in a random order and may miss some. */
export class Cluster {
  readonly api = new ApiServer();
  private readonly actors = [];

  constructor(readonly chance) {
    for (const act of [onNews(syncDeployments), syncReplicaSets, kubelets(), onNews(syncEndpointSlices)]) this.add(act);
  }

  /** An actor keeps its pace for the whole run, so that some runs have one that is always late. */
  add(act, pace = this.chance.fraction()) {
    this.actors.push({ act, pace, actedAt: this.api.now });
  }

  tick() {
    const { api, chance } = this;
    api.now += TICK_MS;
    for (const actor of chance.shuffled(this.actors)) {
      if (api.now - actor.actedAt < LAG_MS && !chance.happens(actor.pace)) continue;
      actor.actedAt = api.now;
      actor.act(api, chance);
    }
  }

  /** Runs until nothing has changed for longer than any pod takes over a state. */
  settle() {
    const deadline = this.api.now + 300_000;
    for (let quietSince = this.api.now; this.api.now - quietSince < 2500; ) {
      const { version } = this.api;
      this.tick();
      if (this.api.version !== version) quietSince = this.api.now;
      if (this.api.now > deadline) throw new Error('The cluster does not come to rest.');
    }
  }
}

function onNews(sync) {
  let seen = -1;
  return (api) => {
    if (seen === api.version) return;
    seen = api.version;
    sync(api);
  };
}
