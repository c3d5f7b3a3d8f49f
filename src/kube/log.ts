export type Log = Record<'debug' | 'info' | 'warn' | 'error', (facts: object, message: string) => void>;

const ignore = (): void => undefined;

export const SILENT: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore };
