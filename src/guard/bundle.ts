/** The guard's whole program, gzipped, in base64. The build fills it in, so a command always carries its own guard. */
export const BUNDLE: string = '';
