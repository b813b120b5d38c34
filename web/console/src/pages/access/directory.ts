import { computed } from "vue";
import { authority } from "@/lib/actor";
import { api, everything } from "@/lib/api";

export const ownTenant = computed(() => authority.value?.actor?.tenant ?? "");
export const managesAllTenants = computed(() => ownTenant.value === "default");

export function listIn(text: string): string[] {
  return text
    .split(/[,，\n]/)
    .map((each) => each.trim())
    .filter(Boolean);
}

export function readRoles(tenant: string, signal: AbortSignal) {
  return everything(
    api.pages("/api/admin/tenants/{tenant}/roles", { path: { tenant }, signal }),
    (page) => page.roles,
  );
}
