{{/* What the services' pods and the migration's share. Each takes (list $ workload). */}}

{{- define "backstay.podMetadata" -}}
{{- $workload := last . -}}
labels: {{- merge dict $workload.labels $workload.podLabels | toYaml | nindent 2 }}
{{- with $workload.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "backstay.pod" -}}
{{- $values := (first .).Values -}}
{{- $workload := last . -}}
automountServiceAccountToken: false
{{- /* A Service named backstay-gateway would add variables that start with BACKSTAY_. */}}
enableServiceLinks: false
securityContext: {{- toYaml $workload.podSecurityContext | nindent 2 }}
{{- if $workload.sandbox }}
hostUsers: false
{{- end }}
{{- with $values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $workload $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- range $workload.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}

{{- define "backstay.container" -}}
{{- $values := (first .).Values -}}
{{- $workload := last . -}}
name: {{ $workload.name }}
image: {{ $workload.image | default $values.image | quote }}
imagePullPolicy: {{ $values.imagePullPolicy }}
{{- /* So that `kubectl describe` shows why a service cannot start. */}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  {{- if $workload.sandbox }}
  procMount: Unmasked
  seccompProfile: {type: Unconfined}
  appArmorProfile: {type: Unconfined}
  {{- end }}
resources: {{- toYaml $workload.resources | nindent 2 }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- range $workload.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
env:
  {{- range $key := concat $workload.secrets ($workload.optionalSecrets | default list) }}
  - name: {{ $key }}
    valueFrom:
      secretKeyRef:
        name: {{ quote $values.secrets.backstay }}
        key: {{ $key }}
        optional: {{ not (has $key $workload.secrets) }}
  {{- end }}
  {{- range $name, $value := $workload.env }}
  - {name: {{ quote $name }}, value: {{ quote $value }}}
  {{- end }}
{{- end -}}

{{/* Mounts a volume read-only at /NAME. Takes (list workload name source). */}}
{{- define "backstay.mount" -}}
{{- $workload := first . -}}
{{- $name := index . 1 -}}
{{- $mount := dict "name" $name "mountPath" (print "/" $name) "readOnly" true -}}
{{- $_ := set $workload "volumes" (append $workload.volumes (merge (dict "name" $name) (last .))) -}}
{{- $_ := set $workload "volumeMounts" (append $workload.volumeMounts $mount) -}}
{{- end -}}
