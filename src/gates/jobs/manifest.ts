import { klona } from 'klona/json';
import { z } from 'zod';
import { hasStatus } from '../../kube/errors.js';
import type { Container, Labels, PodSpec } from '../../kube/kinds.js';
import { derivedName, shortHash } from '../../kube/marks.js';
import { titleOf } from '../../kube/objects.js';
import { Refusal } from '../../refusal.js';
import { selects, unpinnedSelector } from '../../services/services.js';
import type { GatedWorkload, Made, Preparation } from '../gate.js';

const labels = z.record(z.string(), z.string()).nullish();
const containers = z.array(z.looseObject({ env: z.array(z.looseObject({})).nullish() }));

/** Only what we read or change. The API server checks the rest. */
const jobFile = z.looseObject({
  apiVersion: z.literal('batch/v1'),
  kind: z.literal('Job'),
  metadata: z
    .looseObject({ name: z.string(), generateName: z.string(), namespace: z.string(), labels })
    .partial()
    .default({}),
  spec: z.looseObject({
    template: z.looseObject({
      metadata: z.looseObject({ labels }).nullish(),
      spec: z.looseObject({ containers: containers.min(1), initContainers: containers.nullish() }),
    }),
  }),
});

export interface JobTerms {
  /** Makes the name of this one run. */
  identity: string;
  marks: Labels;
  variables: Record<string, string>;
}

/** The user's Job as it is run: once, under a name of its own, and kept until we have read how it ended. */
export function jobFrom(document: unknown, workload: GatedWorkload, { identity, marks, variables }: JobTerms): Made {
  const { metadata, spec } = jobFile.parse(klona(document));
  const { template } = spec;
  const stem = metadata.name ?? metadata.generateName?.replace(/-+$/, '') ?? workload.name;
  const complete = (container: Container): Container => {
    // Kubernetes would expand `$(NAME)` in a value.
    const ours = Object.entries(variables).map(([name, value]) => ({ name, value: value.replaceAll('$', '$$$$') }));
    const own = container.env ?? [];
    return {
      ...container,
      image: container.image ?? workload.images[container.name] ?? Object.values(workload.images)[0],
      env: [...ours.filter(({ name }) => !own.some((each) => each.name === name)), ...own],
    };
  };
  const pod = template.spec as unknown as PodSpec;
  return {
    kind: 'Job',
    metadata: {
      name: derivedName(stem, shortHash(identity), 52),
      namespace: workload.namespace,
      labels: metadata.labels ?? undefined,
      annotations: metadata.annotations as Labels | undefined,
    },
    spec: {
      backoffLimit: 0,
      ...spec,
      ttlSecondsAfterFinished: undefined,
      template: {
        metadata: { ...template.metadata, labels: { ...template.metadata?.labels, ...marks } },
        spec: {
          ...pod,
          // Under OnFailure, Kubernetes deletes the pod of a Job that fails, and its log with it.
          restartPolicy: 'Never',
          containers: pod.containers.map(complete),
          initContainers: pod.initContainers?.map(complete),
        },
      },
    },
  };
}

export async function checkJobFile(
  file: string,
  { documentIn, workload, services, client }: Preparation,
): Promise<void> {
  const invalid = (cause: string): Refusal => new Refusal('InvalidJob', `${file}: ${cause}`);
  const { data, error } = jobFile.safeParse(documentIn(file));
  if (!data) {
    const [issue] = error.issues;
    throw invalid(`expected a Job of batch/v1; ${[issue?.path.join('.'), issue?.message].filter(Boolean).join(': ')}.`);
  }
  const { namespace = workload.namespace } = data.metadata;
  if (namespace !== workload.namespace)
    throw invalid(`the Job runs in the workload's namespace, "${workload.namespace}", not in "${namespace}".`);
  const own = data.spec.template.metadata?.labels ?? {};
  const service = services.find((each) => selects(each, own, unpinnedSelector(each)));
  if (service) {
    const keys = Object.keys(unpinnedSelector(service)).join(' or ');
    throw invalid(`${titleOf(service)} would send traffic to the Job's pods. Change their label ${keys}.`);
  }
  const job = jobFrom(data, workload, { identity: String(Math.random()), marks: {}, variables: {} });
  await client.create<string>(job, { dryRun: true }).catch((refusal: unknown) => {
    if (hasStatus(refusal, 400, 403, 422)) throw invalid(refusal.message);
    // The release may be about to create the namespace.
    if (!hasStatus(refusal, 404)) throw refusal;
  });
}
