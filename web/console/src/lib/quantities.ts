import { formatNumber } from "./format";

export function formatBytes(bytes: number): string {
  const [unit, size] = bytes < 1e6 ? ["kilobyte", 1e3] : ["megabyte", 1e6];
  return formatNumber(Math.max(bytes / size, bytes && 0.1), {
    style: "unit",
    unit,
    maximumFractionDigits: 1,
  });
}

/** Without a sign, since the API does not name the project's currency. A small sum is not 0.00. */
export function formatCost(cost: string | number): string {
  const amount = Number(cost);
  const isSmall = amount > 0 && amount < 0.1;
  return formatNumber(
    amount,
    isSmall
      ? { maximumSignificantDigits: 3 }
      : { minimumFractionDigits: 2, maximumFractionDigits: 2 },
  );
}

export function formatShare(share: number): string {
  // Rounded down, so that nothing short of all is 100%.
  return formatNumber(Math.floor(share * 1000 + 1e-9) / 1000, {
    style: "percent",
    maximumFractionDigits: 1,
  });
}

export function formatSeconds(seconds: number): string {
  const [unit, amount] =
    seconds < 1 ? ["millisecond", Math.ceil(1000 * seconds)] : ["second", seconds];
  return formatNumber(amount, { style: "unit", unit, maximumFractionDigits: 1 });
}
