{{- if .Values.networkPolicy.enabled }}
{{- $ingress := .Values.networkPolicy.ingress }}
{{- $workloads := include "backstay.workloads" . | fromYaml }}
{{- range $name, $workload := $workloads }}
{{- $isService := ne $name "migrate" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "backstay.metadata" . | nindent 2 }}
  {{- if not $isService }}
  {{- include "backstay.migrationHook" -1 | nindent 2 }}
  {{- end }}
spec:
  podSelector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- if $isService }}
  {{- $callers := list }}
  {{- range $workloads }}
    {{- if has $name .calls }}
      {{- $callers = append $callers (dict "podSelector" (dict "matchLabels" .selector)) }}
    {{- end }}
  {{- end }}
  {{- if eq $name "gateway" }}
    {{- $callers = $ingress.gatewayOnlyFrom }}
  {{- else if .public }}
    {{- $callers = concat $callers $ingress.grpc }}
  {{- end }}
  ingress:
    - ports: [{port: {{ .port }}}]
      {{- with $callers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with $ingress.monitor }}
    - ports: [{port: {{ $workload.monitorPort }}}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- end }}
  {{- $rules := list }}
  {{- range .calls }}
    {{- $callee := get $workloads . }}
    {{- $pods := dict "podSelector" (dict "matchLabels" $callee.selector) }}
    {{- $rules = append $rules (dict "to" (list $pods) "ports" (list (dict "port" $callee.port))) }}
  {{- end }}
  {{- $lists := prepend (.egress | default list) "dns" }}
  {{- if and $isService $.Values.tracing.endpoint }}
    {{- $lists = append $lists "tracing" }}
  {{- end }}
  {{- range $lists }}
    {{- $rules = concat $rules (get $.Values.networkPolicy.egress .) }}
  {{- end }}
  egress: {{- toYaml $rules | nindent 4 }}
{{- end }}
{{- end }}
