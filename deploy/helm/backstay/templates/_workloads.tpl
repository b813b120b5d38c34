{{/* What the name of every object starts with. The longest suffix takes 15 of 63 characters. */}}
{{- define "backstay.prefix" -}}
{{- $name := .Release.Name -}}
{{- ternary $name (print $name "-backstay") (contains "backstay" $name) | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{/*
The workloads by name, as YAML: each one's entry in mesh.yaml, its values, and what follows from
them. Every template starts from this.
*/}}
{{- define "backstay.workloads" -}}
{{- $workloads := .Files.Get "mesh.yaml" | fromYaml -}}
{{- range $name := keys $workloads -}}
  {{- $runtime := (get $workloads $name).runtime -}}
  {{- if and $runtime (not (has $runtime $.Values.runtimes)) -}}
    {{- $_ := unset $workloads $name -}}
    {{- range $caller := $workloads -}}
      {{- $_ := set $caller "calls" (without ($caller.calls | default list) $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $name, $workload := $workloads -}}
  {{- $own := get $.Values.services (ternary "session-store" $name (eq $name "migrate")) | default dict -}}
  {{- $selector := dict
    "app.kubernetes.io/name" $.Chart.Name
    "app.kubernetes.io/instance" $.Release.Name
    "app.kubernetes.io/component" $name -}}
  {{- $labels := dict
    "app.kubernetes.io/version" $.Chart.AppVersion
    "app.kubernetes.io/managed-by" $.Release.Service -}}
  {{- $_ := mergeOverwrite $workload (deepCopy $.Values.common) (deepCopy $own) (dict
    "name" $name
    "fullname" (printf "%s-%s" (include "backstay.prefix" $) $name)
    "namespace" $.Release.Namespace
    "selector" $selector
    "labels" (merge $labels $selector)
    "port" (ternary 8080 9000 (eq $name "gateway"))
    "portName" (ternary "http" "grpc" (eq $name "gateway"))
    "monitorPort" 9090) -}}
{{- end -}}
{{- toYaml $workloads -}}
{{- end -}}

{{/* The workloads that keep running. */}}
{{- define "backstay.services" -}}
{{- omit (include "backstay.workloads" . | fromYaml) "migrate" | toYaml -}}
{{- end -}}

{{- define "backstay.metadata" -}}
name: {{ .fullname }}
namespace: {{ .namespace | quote }}
labels: {{- toYaml .labels | nindent 2 }}
{{- end -}}

{{/* Makes an object part of the migration, which ends before any service is changed. */}}
{{- define "backstay.migrationHook" -}}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
