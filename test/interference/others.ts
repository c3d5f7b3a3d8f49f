import { type Edition, manifestsOf, type Shape } from './shape.js';
import type { Shell } from './shell.js';
import { isLive, isOurs, type Snapshot, titleOf } from './snapshot.js';
import type { Interference } from './steps.js';

const WEB = 'deployment/web';

/** What an action may have brought about. */
export interface Effect {
  /** Pods stop without a drain, now or as soon as the Deployment is free. */
  stopsPods?: boolean;
  /** The count that it asked for. */
  replicas?: number;
  /** It is certain that this count was written, and that it differed from the count before. */
  isNewCount?: boolean;
}

/** Applies the manifests by the tool that the application's own pipeline uses. */
export async function install(shell: Shell, shape: Shape, edition: Edition) {
  const [name, items] = [`${edition.tag}-${edition.setting}`, manifestsOf(shape, edition)];
  if (shape.installer === 'helm')
    return shell.run('helm', 'upgrade', '--install', 'shop', await shell.saveChart(name, items));
  const [, ...flags] = shape.installer.split(' ');
  return shell.run('kubectl', 'apply', ...flags, '--validate=false', '-f', await shell.save(name, items));
}

export async function interfere(shell: Shell, shape: Shape, snapshot: Snapshot, step: Interference): Promise<Effect> {
  const { action, edition, choice } = step;
  const choose = (items) => items[Math.floor(choice * items.length)];
  const remove = (object) => object && shell.run('kubectl', 'delete', titleOf(object), '--wait=false');

  switch (action) {
    case 'apply':
      await install(shell, shape, edition);
      return { stopsPods: true, replicas: shape.replicas };
    case 'replace': {
      const file = await shell.save(`${edition.tag}-${edition.setting}`, manifestsOf(shape, edition));
      await shell.run('kubectl', 'replace', '--validate=false', '-f', file);
      return { stopsPods: true, replicas: shape.replicas };
    }
    case 'scale': {
      const fewest = shape.autoscaler ? shape.replicas : 1;
      const replicas = choose(
        shape.affinity === 'required' ? [fewest, 2] : [fewest, shape.replicas, shape.replicas + 1],
      );
      const before = snapshot.deployment.spec.replicas;
      const isDone = await shell.run('kubectl', 'scale', WEB, `--replicas=${replicas}`);
      return {
        stopsPods: replicas < Math.max(before, shape.replicas),
        replicas,
        isNewCount: isDone && replicas !== before,
      };
    }
    case 'delete a pod':
      await remove(choose(snapshot.pods));
      return { stopsPods: true };
    case 'delete ours': {
      const object = choose(snapshot.items.filter((item) => isOurs(item) && isLive(item) && item.kind !== 'Pod'));
      await remove(object);
      return { stopsPods: object?.kind === 'ReplicaSet' };
    }
    default:
      await shell.run('kubectl', ...action.split(' '), WEB);
      return { stopsPods: true };
  }
}
