import jsonPatch from 'fast-json-patch';
import { copyOf, matches } from '../objects.js';
import { RESOURCES, StatusError } from './resources.js';

const PATH =
  /^\/(?:api\/(v1)|apis\/([^/]+\/[^/]+))(?:\/namespaces\/([^/]+)(?=\/))?(?:\/([^/]+))?(?:\/([^/]+))?(?:\/(\w+))?$/;
const VERBS = { POST: 'create', PUT: 'update', PATCH: 'patch', DELETE: 'delete' };
const NOT_FOUND = 'the server could not find the requested resource';

/** What a request asks for, in the terms of an audit log. */
export function parseRequest({ method = 'GET', path, query = {}, body, contentType }) {
  const [, core, grouped, namespace, resource, name, subresource] = PATH.exec(decodeURIComponent(path)) ?? [];
  const apiVersion = core ?? grouped;
  const { kind } = RESOURCES.find((each) => each.apiVersion === apiVersion && each.name === resource) ?? {};
  const verb = VERBS[method] ?? (query.watch ? 'watch' : name || !resource ? 'get' : 'list');
  const dryRun = Boolean(query.dryRun);
  const isWrite = method !== 'GET' && kind !== undefined && !dryRun;
  const target = { apiVersion, kind, resource, subresource, namespace, name: name ?? body?.metadata?.name };
  return { method, path, query, body: body && copyOf(body), contentType, verb, dryRun, isWrite, ...target };
}

/** The REST verbs, as far as the product and its tests use them. */
export class ApiServer {
  /** Authorisation: each gets `{ verb, resource, subresource, namespace }`, and returns true to forbid it. */
  readonly prohibitions = new Set([({ subresource }) => subresource === 'portforward']);

  constructor(
    private readonly store,
    private readonly logOf,
  ) {}

  /** The status and the body of the answer. A watch that is allowed goes on with `watch`. */
  serve(request) {
    try {
      this.authorize(request);
      return { status: 200, body: this.answer(request) };
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      return { status: error.status, body: { message: error.message } };
    }
  }

  private authorize(request) {
    const { kind, verb, resource, namespace, isAdministrator } = request;
    if (kind && !isAdministrator && this.forbids(request))
      throw new StatusError(403, `${resource} is forbidden: cannot ${verb} resource "${resource}" in "${namespace}"`);
  }

  private answer(request) {
    const { store } = this;
    const { verb, kind, namespace, name, query, body, dryRun } = request;
    if (!kind) return this.answerOther(request);
    const address = { kind, metadata: { namespace, name } };
    const options = { manager: query.fieldManager ?? 'kubectl', dryRun };
    const placed = () => ({ ...body, kind, metadata: { ...body.metadata, namespace } });
    switch (verb) {
      case 'get':
        return request.subresource === 'log' ? this.logOf(store.require(address)) : store.require(address);
      case 'list':
        return this.list(request);
      case 'create':
        return store.create(placed(), options);
      case 'update':
        return store.replace({ apiVersion: request.apiVersion, ...placed() }, options);
      case 'patch':
        return store.replace(patched(copyOf(store.require(address)), request), options);
      case 'delete':
        return store.delete(address, { ...options, preconditions: body?.preconditions }) ?? { metadata: {} };
    }
  }

  /** Calls `send` with each event since the request's resourceVersion. Returns a function that ends the watch. */
  watch(request, send) {
    const { changes, listeners } = this.store;
    const isInView = filterOf(request);
    const tell = (before, after, version = changes.length) => {
      const [was, is] = [isInView(before), isInView(after)];
      if (is) send({ type: was ? 'MODIFIED' : 'ADDED', object: after });
      else if (was)
        send({
          type: 'DELETED',
          object: { ...before, metadata: { ...before.metadata, resourceVersion: `${version}` } },
        });
    };
    for (let index = Number(request.query.resourceVersion); index < changes.length; index++)
      tell(...changes[index], index + 1);
    listeners.add(tell);
    return () => listeners.delete(tell);
  }

  private list(request) {
    const { kind, apiVersion, query } = request;
    const key = ({ metadata }) => `${metadata.namespace}/${metadata.name}`;
    const found = this.store.list(kind).filter(filterOf(request));
    const items = found
      .sort((a, b) => (key(a) < key(b) ? -1 : 1))
      .slice(0, Number(query.limit) || undefined)
      .map(({ kind, apiVersion, ...item }) => item);
    return { apiVersion, kind: `${kind}List`, metadata: { resourceVersion: `${this.store.changes.length}` }, items };
  }

  private answerOther({ path, apiVersion, resource, body }) {
    if (path === '/readyz') return 'ok';
    if (path === '/apis') {
      const versions = new Set(RESOURCES.map((each) => each.apiVersion).filter((each) => each !== 'v1'));
      return { groups: [...versions].map((groupVersion) => ({ versions: [{ groupVersion }] })) };
    }
    if (resource === 'selfsubjectrulesreviews') return { status: { resourceRules: this.rulesIn(body.spec.namespace) } };
    if (resource === 'selfsubjectaccessreviews') {
      const attributes = body.spec.resourceAttributes;
      const [resource, subresource = attributes.subresource] = attributes.resource.split('/');
      return { status: { allowed: !this.forbids({ ...attributes, resource, subresource }) } };
    }
    const resources = RESOURCES.filter((each) => each.apiVersion === apiVersion);
    if (resource || resources.length === 0) throw new StatusError(404, NOT_FOUND);
    return { resources };
  }

  private rulesIn(namespace) {
    const verbs = ['get', 'list', 'watch', ...Object.values(VERBS)];
    return RESOURCES.map(({ name: resource }) => ({
      apiGroups: ['*'],
      resources: [resource],
      verbs: verbs.filter((verb) => !this.forbids({ verb, resource, namespace })),
    }));
  }

  private forbids(attributes) {
    for (const prohibition of this.prohibitions) if (prohibition(attributes)) return true;
    return false;
  }
}

function patched(object, { body, contentType }) {
  if (contentType === 'application/merge-patch+json') return merged(object, body);
  if (contentType !== 'application/json-patch+json') throw new StatusError(415, `The model takes no ${contentType}.`);
  try {
    return jsonPatch.applyPatch(object, body, true).newDocument;
  } catch {
    throw new StatusError(422, 'the server rejected our request due to an error in our request');
  }
}

function merged(value, patch) {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const result = { ...value };
  for (const [key, change] of Object.entries(patch)) {
    if (change === null) delete result[key];
    else result[key] = merged(result[key], change);
  }
  return result;
}

function filterOf({ kind, namespace, query: { labelSelector, fieldSelector } }) {
  const selector = { matchExpressions: requirementsIn(labelSelector) };
  const fields = requirementsIn(fieldSelector);
  const hasField = (object, { key, operator, values }) =>
    values.includes(key.split('.').reduce((value, part) => value?.[part], object)) === (operator === 'In');
  return (object) =>
    object?.kind === kind &&
    (!namespace || object.metadata.namespace === namespace) &&
    matches(object, selector) &&
    fields.every((field) => hasField(object, field));
}

function requirementsIn(selector) {
  return (selector?.match(/(?:[^,(]|\([^)]*\))+/g) ?? []).map((term) => {
    const [, not, key, sign, values] = /^(!?)([^\s!=]+)\s*(?:(!=|==?|notin|in)\s*\(?([^)]*)\)?)?$/.exec(term.trim());
    if (!sign) return { key, operator: not ? 'DoesNotExist' : 'Exists' };
    return { key, operator: /^(!=|notin)$/.test(sign) ? 'NotIn' : 'In', values: values.split(/\s*,\s*/) };
  });
}
