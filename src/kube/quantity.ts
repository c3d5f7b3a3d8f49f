const DECIMAL = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const BINARY = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

/** The number that the server means by `100m`, `2Gi` or `1e3`. */
export function parseQuantity(quantity: string | undefined): number {
  const [, number = '0', suffix = ''] = /^(.*\d)(\D*)$/.exec(quantity ?? '') ?? [];
  return (
    Number(number) * (suffix.endsWith('i') ? 1024 ** BINARY.indexOf(suffix) : 1000 ** (DECIMAL.indexOf(suffix) - 3))
  );
}
