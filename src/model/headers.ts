const HEADER = /^([\w!#$%&'*+.^`|~-]+):[ \t]*([\t -~]*?)[ \t]*$/;

export function headerOf(text: string): [name: string, value: string] | undefined {
  const [, name, value = ''] = HEADER.exec(text) ?? [];
  return name ? [name, value] : undefined;
}

/** Its value, also without a first word such as `Bearer`. */
export function headerSecrets(header: string): string[] {
  return [headerOf(header)?.[1] ?? header].flatMap((value) => [value, value.replace(/^\w+ /, '')]);
}
