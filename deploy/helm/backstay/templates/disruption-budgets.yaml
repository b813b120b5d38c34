{{- range include "backstay.services" . | fromYaml }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "backstay.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .maxUnavailable }}
  {{- /* Otherwise no node could be drained while PostgreSQL is away. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
{{- end }}
