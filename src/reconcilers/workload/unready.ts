import { type Service, titleOf } from '../../kube/objects.js';
import { publishesUnready } from '../../services/services.js';

/** For Services that select pods while they start and stop. */
export function unreadyWarnings(services: Service[]): string[] {
  return services
    .filter(publishesUnready)
    .map((each) => `${titleOf(each)} has publishNotReadyAddresses, so pods get its traffic while they start and stop`);
}
