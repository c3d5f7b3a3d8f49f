import { evaluate } from '@marcbachmann/cel-js';
import { test as base } from 'vitest';
import { isRenewal, killer } from '../faults/proxy.js';
import { SEED } from '../faults/seeded.js';
import { userIn } from '../support/user.js';
import { resourceOf, StatusError } from './api/resources.js';
import { ModelCluster, NAMESPACE } from './cluster.js';
import { startTraffic } from './traffic.js';

const NETWORK_FAULTS = { 403: 403, 429: 429, 500: 500, reset: 'refused', 'lost reply': 'reply lost' };

/** The fixtures of a test on the real cluster, over the model. */
export const test = base.extend({
  async app({ task }, use) {
    const model = new ModelCluster({ seed: `${SEED} ${task.name}` });
    task.context.onTestFailed(() => {
      task.result.errors[0].message += `\n\nWhat happened on the model:\n${model.trace}`;
    });
    const app = userIn(NAMESPACE, task.context.expect, asTestCluster(model));
    await use(app);
    await app.stopAll();
    await model.close();
  },

  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern.
  proxy: ({}, use) => use(faultProxy()),
});

function asTestCluster(model) {
  const { api, watch, kubectl, sleep, eventually } = model;
  return {
    ...{ api, watch, kubectl, sleep, eventually },
    nodes: model.store.list('Node').map(({ metadata }) => metadata.name),
    async gateway() {
      const nginx = { metadata: { name: 'nginx' }, spec: { controller: 'k8s.io/ingress-nginx' } };
      if (!model.store.list('IngressClass').some(({ metadata }) => metadata.name === 'nginx'))
        await api('POST', '/apis/networking.k8s.io/v1/ingressclasses', nginx);
    },
    publishImage: async (name, variables = {}) => model.kubelets.images.set(name, variables),
    crash: async (namespace, pod) => model.kubelets.crash(model.store.get('Pod', namespace, pod)),
    startTraffic: (options) => startTraffic(model, options),

    start(args, { connect, ...variables } = {}, input?) {
      if (Object.keys(variables).length > 0) throw new Error('A command on the model has no environment of its own.');
      const command = model.start(args, {}, input);
      connect?.(command.network);
      return command;
    },

    requests: async () => model.requests.filter(({ kind }) => kind).map(asAuditEntry),

    async deny(_namespace, rules) {
      const policy = ({ before = null, after = null, manager }) => {
        const { kind, metadata } = after ?? before;
        const operation = !before ? 'CREATE' : after ? 'UPDATE' : 'DELETE';
        const request = { operation, name: metadata.name, resource: { resource: resourceOf(kind).name } };
        const variables = { request, object: after, oldObject: before };
        const denial = manager && Object.keys(rules).find((key) => holds(rules[key], variables));
        // A ValidatingAdmissionPolicy answers 422 unless it names another reason.
        if (denial) throw new StatusError(422, `ValidatingAdmissionPolicy denied request: ${denial}`);
      };
      model.store.policies.add(policy);
      return async () => model.store.policies.delete(policy);
    },
  };
}

/** As under `failurePolicy: Ignore`, an expression that names a field which the object lacks does not apply. */
function holds(expression, variables) {
  try {
    return evaluate(expression, variables);
  } catch (error) {
    if (error.name !== 'EvaluationError') throw error;
    return false;
  }
}

function asAuditEntry({ verb, path, query, resource, subresource, name, status, receivedAt }) {
  return {
    verb,
    requestURI: `${path}?${new URLSearchParams(query)}`,
    objectRef: { resource, subresource, name },
    responseStatus: { code: status },
    requestReceivedTimestamp: new Date(receivedAt).toISOString(),
  };
}

/** The face of `test/faults/proxy.ts`. Its `env` puts a command's requests through it. */
function faultProxy() {
  const calls = [];
  const callsByRequest = new WeakMap();
  const networks = [];
  let saboteur = (_call) => undefined;
  let isDown = false;

  function fault(request) {
    const { method, resource, name, verb, isWrite } = request;
    if (isDown) return 'refused';
    const call = { method, resource, name, isWatch: verb === 'watch' };
    calls.push(Object.assign(call, { isWrite: isWrite && !isRenewal(call) }));
    callsByRequest.set(request, call);
    call.fault = saboteur(call);
    return NETWORK_FAULTS[call.fault] ?? call.fault;
  }

  return {
    env: {
      connect(network) {
        network.faults.add(fault);
        network.listeners.add((request, status) => Object.assign(callsByRequest.get(request), { status }));
        networks.push(network);
      },
    },
    calls,
    inject(next) {
      saboteur = next;
    },
    async killAtWrite(command, nth, applied) {
      const writes = [];
      saboteur = killer(command.child, nth, applied, writes);
      await command.ended;
      return writes;
    },
    goDown() {
      isDown = true;
      for (const network of networks) network.resetConnections();
    },
    comeBack() {
      isDown = false;
    },
  };
}
