import { headerOf } from '../../model/headers.js';
import { Refusal } from '../../refusal.js';

/** Each holds the thing itself and no path, so that a guard can take it along. */
export const VARIABLES = {
  token: 'ROLLOUT_PROMETHEUS_TOKEN',
  basicAuth: 'ROLLOUT_PROMETHEUS_BASIC_AUTH',
  ca: 'ROLLOUT_PROMETHEUS_CA',
};

export function accessWith(given: string[]): { headers: Record<string, string>; ca?: string } {
  const [token, basicAuth, ca] = Object.values(VARIABLES).map((name) => process.env[name]?.trim() || undefined);
  const fault =
    (token && !/^[!-~]+$/.test(token) && `$${VARIABLES.token} is not one word.`) ||
    (basicAuth && !basicAuth.includes(':') && `$${VARIABLES.basicAuth} is not USER:PASSWORD.`) ||
    (token && basicAuth && `Set only one of $${VARIABLES.token} and $${VARIABLES.basicAuth}.`) ||
    (ca &&
      !ca.includes('-----BEGIN CERTIFICATE-----') &&
      `$${VARIABLES.ca} must hold a certificate in PEM, and not its path.`);
  if (fault) throw new Refusal('InvalidOption', fault);
  const authorization = token ? `Bearer ${token}` : basicAuth && `Basic ${Buffer.from(basicAuth).toString('base64')}`;
  const headers = Object.fromEntries(given.flatMap((each) => [headerOf(each) ?? []]));
  return { headers: { ...(authorization && { authorization }), ...headers }, ca };
}
