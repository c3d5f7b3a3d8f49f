/** The keys of events, results and failures whose text may quote the cluster, Helm or a pod. */
const FREE_TEXT = ['message', 'detail', 'hint', 'text', 'why', 'logs', 'diff', 'warnings', 'notes'];
/** Anything shorter turns up inside ordinary words, and is hidden only where it stands alone. */
const SHORTEST_DISTINCT = 6;

/** Learns secrets as a command comes across them, and hides them in all that it tells. */
export class Redactor {
  private secrets: string[] = [];

  learn(secrets: string[]): void {
    const forms = secrets.flatMap((text) => {
      const inDoubleQuotes = JSON.stringify(text).slice(1, -1);
      return [text, inDoubleQuotes, inDoubleQuotes.replaceAll('\\"', '"').replaceAll("'", "\\'")];
    });
    this.secrets = [...new Set([...this.secrets, ...forms])].sort((a, b) => b.length - a.length);
  }

  /** A copy of an event, a result or a failure. */
  redact<T>(told: T): T {
    return this.secrets.length > 0 ? (this.within(told, false) as T) : told;
  }

  /** An error for the log. Its stack repeats its message. */
  describe(error: unknown): unknown {
    return this.secrets.length > 0 && error instanceof Error ? this.within(error.stack, true) : error;
  }

  private within(value: unknown, isFreeText: boolean): unknown {
    if (typeof value === 'string') return isFreeText ? this.secrets.reduce(hide, value) : value;
    if (Array.isArray(value)) return value.map((item) => this.within(item, isFreeText));
    if (typeof value !== 'object' || value === null) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, this.within(item, FREE_TEXT.includes(key))]),
    );
  }
}

export function hide(text: string, secret: string): string {
  return text.replaceAll(secret, (found, at: number) => {
    const inWord = /\w/.test(text.charAt(at - 1) + text.charAt(at + secret.length));
    return inWord && secret.length < SHORTEST_DISTINCT ? found : '***';
  });
}
