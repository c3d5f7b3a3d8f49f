import { PATIENT } from './manifests.js';

/** A server that the image's variables steer, for what nginx cannot do. It counts as Prometheus' clients would. */
const SCRIPT = String.raw`
const { VERSION, DELAY_MS = 0, ERROR_PERCENT = 0, KEY, CERT } = process.env;
const bounds = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, Infinity];
const [times, codes] = [bounds.map(() => 0), {}];
const metrics = () => [
  ...Object.entries(codes).map(([code, count]) => 'http_requests_total{code="' + code + '"} ' + count),
  ...bounds.map((bound, at) => 'http_seconds_bucket{le="' + String(bound).replace('Infinity', '+Inf') + '"} ' + times[at]),
].join('\n') + '\n';
async function serve(request, response) {
  if (request.url === '/healthz') return response.end();
  if (request.url === '/metrics') return response.end(metrics());
  const body = await require('stream/consumers').text(request);
  const ms = DELAY_MS * (0.7 + 0.6 * Math.random());
  await require('timers/promises').setTimeout(ms);
  const code = Math.random() * 100 < ERROR_PERCENT ? 500 : 200;
  codes[code] = (codes[code] ?? 0) + 1;
  bounds.forEach((bound, at) => { if (ms / 1000 <= bound) times[at]++; });
  const seen = [request.method, request.headers['content-type'], body, request.socket.servername];
  response.writeHead(code).end([VERSION, require('os').hostname(), ...seen].join(' '));
}
require('http').createServer(serve).listen(80);
if (KEY) require('https').createServer({ key: KEY, cert: CERT }, serve).listen(443);
require('net').createServer((socket) => socket.on('error', () => {}).once('data', () => socket.end('HTTP/1.0 200 OK\nServer: old\n\nhello'))).listen(81);
process.on('SIGTERM', () => process.exit());
`;

export const NODE_SERVICE = {
  ...PATIENT,
  command: ['node', '-e', SCRIPT],
  ports: [{ containerPort: 80 }, { name: 'bare', containerPort: 81 }, { name: 'tls', containerPort: 443 }],
};
