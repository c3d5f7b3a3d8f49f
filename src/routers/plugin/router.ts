import { objectsOf } from '../../kube/cache.js';
import type { RouterPlugin, StoredRouter } from '../../model/router-plugin.js';
import type { Router } from '../router.js';
import { PluginRoute } from './route.js';

/** The router that a record describes. Its plugin may be among `plugins`, or not. */
export function pluginRouter(stored: StoredRouter, plugins: RouterPlugin[]): Router {
  const { name, kind, resource } = stored;
  const plugin = plugins.find((each) => each.name === name);
  return {
    ...{ name, kind, resource },
    borrows: () => true,
    needs: () => [{ resource, verbs: ['get', 'list', 'watch', 'patch'] }],
    watchSpecs: ({ namespace }, only) => [{ kind, resource, namespace, name: only }],
    routesIn: (snapshot) => objectsOf(snapshot, resource, kind).map((each) => new PluginRoute(each, stored, plugin)),
  };
}
