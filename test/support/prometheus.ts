import { type appIn, cluster } from './app.js';
import { webDeployment, webService } from './manifests.js';

const SERVERS = {
  prometheus: '--config.file=/settings/prometheus.yaml --storage.tsdb.path=/tmp/data',
  // By default it hides the last 30 seconds, and looks for new targets twice a minute.
  'victoria-metrics': [
    '-promscrape.config=/settings/prometheus.yaml -storageDataPath=/tmp/data -httpListenAddr=:9090',
    '-search.latencyOffset=1s -promscrape.fileSDCheckInterval=1s',
  ].join(' '),
};
const published: Record<string, Promise<string>> = {};

/** For the container of a `lab/web` whose requests are to be counted. */
export const COUNTED = { env: [{ name: 'METRICS', value: '1' }] };

const settings = {
  global: { scrape_interval: '500ms', scrape_timeout: '500ms' },
  scrape_configs: [{ job_name: 'web', file_sd_configs: [{ files: ['/tmp/*.json'] }] }],
};

/** Debian builds Prometheus without discovery for Kubernetes, so a watch of the pods writes a file for each. */
const SCRIPT = String.raw`
account=/var/run/secrets/kubernetes.io/serviceaccount
/usr/bin/curl -sSN --cacert $account/ca.crt -H "Authorization: Bearer $(cat $account/token)" \
  "https://$KUBERNETES_SERVICE_HOST/api/v1/namespaces/$(cat $account/namespace)/pods?watch=1&labelSelector=app=web" |
  /usr/bin/jq --unbuffered -r '.object | select(.status.podIP) | "\(.metadata.name) \(.status.podIP) \(.metadata.deletionTimestamp)"' |
  while read -r pod address deleted; do
    printf '[{"targets": ["%s:80"], "labels": {"pod": "%s"}}]' "$address" "$pod" >/tmp/next
    if [ "$deleted" = null ]; then mv /tmp/next "/tmp/$pod.json"; else rm -f "/tmp/$pod.json"; fi
  done &
`;

/** Starts a Prometheus or a VictoriaMetrics in the namespace, which scrapes the pods of `web`. Resolves to the value for `--prometheus`. */
export async function startPrometheus(app: ReturnType<typeof appIn>, server = 'prometheus') {
  const image = `lab/${server}:1`;
  published[server] ??= cluster.publishImage(image, { WITH: server });
  await published[server];
  const metadata = { name: 'prometheus' };
  await app.apply(
    { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { 'prometheus.yaml': JSON.stringify(settings) } },
    {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'RoleBinding',
      metadata,
      roleRef: { kind: 'ClusterRole', name: 'view' },
      subjects: [{ kind: 'ServiceAccount', name: 'default' }],
    },
    webDeployment({
      ...metadata,
      replicas: 1,
      image,
      container: {
        command: ['sh', '-c', `${SCRIPT}exec /usr/bin/${server} ${SERVERS[server]}`],
        readinessProbe: { httpGet: { path: '/-/ready', port: 9090 }, periodSeconds: 1, timeoutSeconds: 10 },
        volumeMounts: [{ name: 'settings', mountPath: '/settings' }],
      },
      pod: {
        automountServiceAccountToken: true,
        volumes: [{ name: 'settings', configMap: metadata }],
        terminationGracePeriodSeconds: 1,
      },
    }),
    webService('prometheus', undefined, { ports: [{ name: 'http', port: 80, targetPort: 9090 }] }),
  );
  await app.rolledOut('prometheus');
  return `svc/${app.namespace}/prometheus:http`;
}
