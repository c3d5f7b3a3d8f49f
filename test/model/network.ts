import { EventEmitter } from 'node:events';
import { Readable } from 'node:stream';
import { parseRequest } from './api/server.js';
import { abortError } from './time.js';

const EXPIRED = { type: 'ERROR', object: { kind: 'Status', code: 410, message: 'too old resource version' } };
const connectionError = (code) => Object.assign(new Error(`read ${code}`), { code });

/** One command's way to the API server. Each request takes its own time, so those sent together land in any order. */
export class Network {
  /** Each gets a request as it arrives, and may return `refused`, `reply lost`, a status, or for a watch `silence` or `410`. */
  readonly faults = new Set();
  /** Each gets a request that the server has carried out, before the command hears of it. */
  readonly listeners = new Set();
  private readonly exchanges = new Set();
  private isCut = false;

  constructor(private readonly cluster) {}

  /** Stands in for `http.request`. */
  readonly transport = (url, { method, headers, signal }) => {
    if (this.isCut) throw new Error('The command has been killed.');
    const exchange = new Exchange(signal, this.exchanges);
    exchange.end = (payload) => {
      const body = payload && JSON.parse(payload);
      const query = Object.fromEntries(url.searchParams);
      const request = parseRequest({ method, path: url.pathname, query, body, contentType: headers['Content-Type'] });
      // What has been sent may still arrive when its sender is gone.
      const mayOutlive = this.cluster.chance.happens(0.5);
      if (!exchange.isOver) this.travel(() => (mayOutlive || !exchange.isOver) && this.arrive(request, exchange));
    };
    return exchange;
  };

  /** To the cluster, this is the death of the command. */
  cut() {
    this.isCut = true;
    for (const exchange of this.exchanges) exchange.fail(new Error('The command has been killed.'));
  }

  /** As a restart of the API server or of a proxy does. */
  resetConnections() {
    for (const exchange of this.exchanges) exchange.fail(connectionError('ECONNRESET'));
  }

  private travel(arrive) {
    setTimeout(arrive, this.cluster.chance.between(1, 8));
  }

  private arrive(request, exchange) {
    const { server, requests } = this.cluster;
    const fault = [...this.faults].map((each) => each(request)).find(Boolean);
    if (fault === 'refused') return exchange.fail(connectionError('ECONNREFUSED'));
    const answer = typeof fault === 'number' ? { status: fault, body: { message: 'a fault' } } : server.serve(request);
    requests.push({ ...request, status: answer.status, receivedAt: Date.now() });
    for (const listener of this.listeners) listener(request, answer.status);
    if (fault === 'reply lost') exchange.fail(connectionError('ECONNRESET'));
    else if (request.verb === 'watch' && answer.status === 200) this.stream(request, exchange, fault);
    else this.travel(() => exchange.respond(answer.status, answer.body));
  }

  /** Each watch keeps its order and has its own delay, so one kind of object may be seen later than another. */
  private stream(request, exchange, fault) {
    if (exchange.isOver) return;
    const response = exchange.begin(200);
    if (fault === 'silence') return;
    const lag = this.cluster.pace(request.kind);
    let lines = '';
    const flush = () => {
      response.push(lines);
      lines = '';
    };
    const stop = this.cluster.server.watch(request, (event) => {
      if (!lines) setTimeout(flush, lag());
      lines += `${JSON.stringify(fault === '410' ? EXPIRED : event)}\n`;
    });
    response.on('close', stop);
  }
}

/** As much of a `ClientRequest` and its `IncomingMessage` as the product uses. */
class Exchange extends EventEmitter {
  isOver = false;

  constructor(
    private readonly signal,
    private readonly open,
  ) {
    super();
    open.add(this);
    signal?.addEventListener('abort', this.abort);
    if (signal?.aborted) queueMicrotask(this.abort);
  }

  abort = () => this.fail(abortError(this.signal));

  begin(statusCode) {
    const idle = () => undefined;
    const fields = { statusCode, headers: {}, setTimeout: idle, socket: { setKeepAlive: idle } };
    this.response = Object.assign(new Readable({ read: idle }), fields);
    this.response.on('error', idle).on('close', () => this.destroy());
    this.emit('response', this.response);
    return this.response;
  }

  respond(status, body) {
    if (this.isOver) return;
    const response = this.begin(status);
    response.push(typeof body === 'string' ? body : JSON.stringify(body));
    response.push(null);
    this.destroy();
  }

  fail(error) {
    if (this.isOver) return;
    this.destroy();
    this.emit('error', error);
    this.response?.destroy(error);
  }

  destroy() {
    this.isOver = true;
    this.open.delete(this);
    this.signal?.removeEventListener('abort', this.abort);
  }
}
