{{- /* Mistakes that values.schema.json cannot see, or could not explain. */}}
{{- if not .Values.image }}
  {{- fail "Set image to the image that you built from deploy/Dockerfile." }}
{{- end }}
{{- if not .Values.secrets.backstay }}
  {{- fail "Set secrets.backstay to the name of the Secret with DATABASE_URL and Backstay's keys." }}
{{- end }}
{{- if not (or .Values.project.image .Values.project.volume) }}
  {{- fail "The tool host needs a project. Set project.image or project.volume." }}
{{- end }}
{{- $secrets := values .Values.secrets | compact }}
{{- if ne (len $secrets) (len (uniq $secrets)) }}
  {{- fail "The names under secrets must differ, or a service would get another's secrets." }}
{{- end }}

{{- $services := include "backstay.services" . | fromYaml }}
{{- $store := get $services "session-store" }}
{{- range $name, $service := $services }}
  {{- if and .autoscaling.enabled (gt (int .autoscaling.minReplicas) (int .autoscaling.maxReplicas)) }}
    {{- fail (printf "The minReplicas of %s is above its maxReplicas, %v." $name .autoscaling.maxReplicas) }}
  {{- end }}
  {{- range $variable := keys .env $.Values.project.env }}
    {{- if has $variable (concat $store.secrets $store.optionalSecrets) }}
      {{- fail (printf "%s is a secret. Move it from env to the Secret in secrets.backstay." $variable) }}
    {{- end }}
    {{- if regexMatch "^BACKSTAY_((MONITOR_)?LISTEN|DRAIN_SECONDS|PROJECT|.*_(STORE|SERVER|HOST|SERVICE)_ADDRESS)$" $variable }}
      {{- fail (printf "The chart sets %s itself. Remove it from env." $variable) }}
    {{- end }}
  {{- end }}
{{- end }}
