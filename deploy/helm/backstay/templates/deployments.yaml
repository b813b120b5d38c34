{{- $services := include "backstay.services" . | fromYaml }}
{{- range $name, $service := $services }}
{{- $isGateway := eq $name "gateway" }}

{{- $env := dict
  "BACKSTAY_LISTEN" (printf "%s:%v" $.Values.listenHost .port)
  "BACKSTAY_MONITOR_LISTEN" (printf "%s:%v" $.Values.listenHost .monitorPort)
  "BACKSTAY_DRAIN_SECONDS" (int $.Values.drainSeconds) }}
{{- /* The memory service never calls it, but only then queues scans for it. */}}
{{- $readsScans := and (eq $name "memory-service") (hasKey $services "document-service") }}
{{- range concat (.calls | default list) (ternary (list "document-service") list $readsScans) }}
  {{- $callee := get $services . }}
  {{- $target := printf "dns:///%s.%s.svc:%v" $callee.fullname $callee.namespace $callee.port }}
  {{- $_ := set $env (printf "BACKSTAY_%s_ADDRESS" (upper . | replace "-" "_")) $target }}
{{- end }}
{{- with $.Values.tracing.endpoint }}
  {{- $_ := set $env "OTEL_EXPORTER_OTLP_ENDPOINT" . }}
{{- end }}
{{- if $.Values.tls.enabled }}
  {{- $_ := set $env "BACKSTAY_TLS_CERTIFICATE" "/tls/tls.crt" }}
  {{- $_ := set $env "BACKSTAY_TLS_KEY" "/tls/tls.key" }}
  {{- $_ := set $env "BACKSTAY_TLS_CA" "/tls/ca.crt" }}
  {{- include "backstay.mount" (list . "tls" (dict "secret" (dict "secretName" (print .fullname "-tls")))) }}
{{- end }}

{{- $graceSeconds := add $.Values.drainSeconds 15 }}
{{- $ownSecret := ternary $.Values.secrets.providerKeys "" (has "models" (.egress | default list)) }}
{{- $webhooks := ternary $.Values.secrets.webhooks "" (eq $name "agent-server") }}
{{- if eq $name "tool-host" }}
  {{- $graceSeconds = int $.Values.commandGraceSeconds }}
  {{- $ownSecret = $.Values.secrets.project }}
  {{- $_ := set . "image" $.Values.project.image }}
  {{- $_ := merge $env (dict "BACKSTAY_PROJECT" "/project") $.Values.project.env (dict "BACKSTAY_ROLLOUT" (toString $.Release.Revision)) }}
  {{- with $.Values.project.volume }}
    {{- include "backstay.mount" (list $service "project" .) }}
  {{- end }}
{{- end }}
{{- $_ := set . "env" (merge $env .env) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "backstay.metadata" . | nindent 2 }}
spec:
  {{- if not .autoscaling.enabled }}
  replicas: {{ .replicas }}
  {{- end }}
  {{- if not $isGateway }}
  {{- /* An old pod goes only once its callers can look up the new one. */}}
  minReadySeconds: {{ $.Values.dnsCacheSeconds }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  template:
    metadata: {{- include "backstay.podMetadata" (list $ .) | nindent 6 }}
    spec:
      {{- include "backstay.pod" (list $ .) | nindent 6 }}
      terminationGracePeriodSeconds: {{ $graceSeconds }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $service.selector | nindent 14 }}
        {{- end }}
      containers:
        - args: [start, {{ $name }}]
          {{- include "backstay.container" (list $ .) | nindent 10 }}
          {{- with compact (list $ownSecret $webhooks) }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: {{ .portName }}, containerPort: {{ .port }}}
            - {name: monitor, containerPort: {{ .monitorPort }}}
          {{- /*
          Nothing is ready while PostgreSQL is away. So a gateway must be ready once, and then
          stays in its Service for as long as it lives, to give callers an error they can retry.
          */}}
          startupProbe:
            httpGet: {path: /health/{{ ternary "ready" "live" $isGateway }}, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /health/{{ ternary "live" "ready" $isGateway }}, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health/live, port: monitor}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if $isGateway }}
          {{- /* Proxies go on sending requests for a moment after a pod is told to stop. */}}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
{{- end }}
