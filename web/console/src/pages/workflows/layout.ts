import type { Schemas } from "@backstay/client";

export type GraphNode = Schemas["GraphNode"];

export function followers(node: GraphNode): string[] {
  return node.bodyStart ? [node.bodyStart, ...node.next] : node.next;
}

/** Rows from the start down, each node below all that lead to it. A graph has no cycle. */
export function rowsOf(nodes: GraphNode[]): GraphNode[][] {
  const byId = new Map(nodes.map((node) => [node.nodeId, node]));
  const waits = new Map<string, number>();
  for (const id of nodes.flatMap(followers)) waits.set(id, (waits.get(id) ?? 0) + 1);

  const rows = [];
  let row = nodes.filter((node) => !waits.has(node.nodeId));
  while (row.length) {
    rows.push(row);
    row = row.flatMap(followers).flatMap((id) => {
      const left = (waits.get(id) ?? 0) - 1;
      waits.set(id, left);
      return left ? [] : (byId.get(id) ?? []);
    });
  }
  return rows;
}
