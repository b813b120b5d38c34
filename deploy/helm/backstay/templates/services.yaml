{{- range include "backstay.services" . | fromYaml }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "backstay.metadata" . | nindent 2 }}
  {{- if and (eq .name "gateway") $.Values.gatewayService.annotations }}
  annotations: {{- toYaml $.Values.gatewayService.annotations | nindent 4 }}
  {{- end }}
spec:
  {{- if eq .name "gateway" }}
  type: {{ $.Values.gatewayService.type }}
  {{- else }}
  {{- /*
  Callers balance over the pods themselves, and skip one whose port is closed. If only ready pods
  were listed, the name would vanish while PostgreSQL is away, and callers would be slow to return.
  */}}
  clusterIP: None
  publishNotReadyAddresses: true
  {{- end }}
  selector: {{- toYaml .selector | nindent 4 }}
  ports:
    - {name: {{ .portName }}, port: {{ .port }}, targetPort: {{ .portName }}}
{{- end }}
