/** Who is signed in, and what is there for them. It only hides things: the services decide. */

import { BackstayError, type Schemas } from "@backstay/client";
import { shallowRef } from "vue";
import { api, everything, languageHeader, pageToken } from "./api";

export const authority = shallowRef<Schemas["GetAuthorityResponse"]>();
/** Those of the agent runtime that the actor may start. */
export const operations = shallowRef<Schemas["Operation"][]>([]);
/** The installation's services by name, and whether each was up when the console opened. */
export const services = shallowRef<Record<string, boolean>>({});

export function may(permission: string): boolean {
  return authority.value?.permissions.includes(permission) ?? false;
}

export async function learnActor(): Promise<void> {
  const [found, listed, health] = await Promise.all([
    api.get("/api/agent/authority"),
    everything(
      api.pages("/api/agent/operations", { query: { limit: 100 } }),
      (page) => page.operations,
    ),
    fetch("/health/ready").then((response) => response.json()),
  ]);
  operations.value = listed;
  services.value = health.services;
  authority.value = found;
}

/** With an API key, an OIDC token or a link's token. None of them is kept. */
export async function signIn(token: string): Promise<void> {
  const response = await askForCookie("POST", token);
  const body = await response.json();
  if (!response.ok) throw new BackstayError(body.error, response.status);
  pageToken.value = body.token;
}

export async function signOut(): Promise<void> {
  await api.delete("/api/agent/sign-ins/current");
  await askForCookie("DELETE", "none");
  sessionStorage.clear();
  pageToken.value = "";
}

function askForCookie(method: string, token: string): Promise<Response> {
  const headers = { Authorization: `Bearer ${token}`, ...languageHeader() };
  // Under the page's own policy the gateway would not be told whether the origin is HTTPS.
  return fetch("/console/cookie", { method, headers, referrerPolicy: "strict-origin" });
}
