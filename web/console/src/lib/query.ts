import { computed } from "vue";
import { useRoute, useRouter } from "vue-router";

/** A value that lives in the address, so that a reload or a shared link keeps it. */
export function useQuery<T extends string = string>(name: string, usual = "" as NoInfer<T>) {
  const route = useRoute();
  const router = useRouter();
  return computed<T>({
    get: () => (route.query[name]?.toString() ?? usual) as T,
    set(value) {
      void router.replace({
        query: { ...route.query, [name]: value === usual ? undefined : value },
      });
    },
  });
}
