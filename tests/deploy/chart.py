"""The Helm chart, rendered, and read as Kubernetes would read it."""

import json
import tempfile

import yaml

from tests.deploy.workloads import (
    DEPLOY,
    KEYS,
    POSTGRES_PASSWORD,
    PROJECT_IMAGE,
    PROJECT_SECRETS,
    PROVIDER_KEYS,
    WEBHOOK_SECRETS,
    Workload,
    output_of,
    port_of,
    project_in,
    run_program,
)

CHART = DEPLOY / "helm" / "backstay"
NAMESPACE = "agents"

SECRETS = {
    "own": {
        **KEYS,
        "DATABASE_URL": f"postgresql://backstay:{POSTGRES_PASSWORD}@postgres:5432/backstay",
    },
    "providers": PROVIDER_KEYS,
    "hooks": WEBHOOK_SECRETS,
    "shop": PROJECT_SECRETS,
}
LEAST = {"image": "backstay:1", "secrets": {"backstay": "own"}, "project": {"image": PROJECT_IMAGE}}
USUAL = LEAST | {
    "secrets": {
        "backstay": "own",
        "providerKeys": "providers",
        "webhooks": "hooks",
        "project": "shop",
    },
    "project": {"volume": {"persistentVolumeClaim": {"claimName": "shop"}}},
}
EVERYTHING = yaml.safe_load((DEPLOY / "helm" / "example-values.yaml").read_text()) | {
    "secrets": USUAL["secrets"]
}


def helm(values, *arguments):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(values, file)
        file.flush()
        options = ["--namespace", NAMESPACE, "--values", file.name]
        return run_program("helm", "kubernetes-helm=4", *arguments, CHART, *options)


def component(manifest):
    return manifest["metadata"]["labels"]["app.kubernetes.io/component"]


def container_of(pod):
    (container,) = pod["spec"]["containers"]
    return container


def port_named(pod, name):
    return {port["name"]: port["containerPort"] for port in container_of(pod)["ports"]}[name]


def environment_of(pod, secrets=SECRETS):
    container = container_of(pod)
    environment = {}
    for source in container.get("envFrom", ()):
        environment |= secrets[source["secretRef"]["name"]]
    for variable in container["env"]:
        if "value" in variable:
            environment[variable["name"]] = variable["value"]
            continue
        reference = variable["valueFrom"]["secretKeyRef"]
        secret = secrets[reference["name"]]
        if reference["key"] in secret or not reference["optional"]:
            environment[variable["name"]] = secret[reference["key"]]
    return environment


def volumes_of(pod):
    """By where they are mounted."""
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    return {each["mountPath"]: volumes[each["name"]] for each in container_of(pod)["volumeMounts"]}


class Release:
    def __init__(self, values, name="prod"):
        self.values = values
        self.manifests = [*yaml.safe_load_all(output_of(helm(values, "template", name)))]
        owners = self.of_kind("Deployment") | self.of_kind("Job")
        self.pods = {name: owner["spec"]["template"] for name, owner in owners.items()}

    def of_kind(self, kind):
        return {component(each): each for each in self.manifests if each["kind"] == kind}

    def selected_by(self, labels):
        return {
            name
            for name, pod in self.pods.items()
            if labels.items() <= pod["metadata"]["labels"].items()
        }

    def workloads(self, secrets=SECRETS):
        return {name: self._workload(name, pod, secrets) for name, pod in self.pods.items()}

    def _workload(self, name, pod, secrets):
        environment = environment_of(pod, secrets)
        addresses = {
            f"{service['metadata']['name']}.{service['metadata']['namespace']}.svc:{port['port']}"
            for service in self.of_kind("Service").values()
            if name in self.selected_by(service["spec"]["selector"])
            for port in service["spec"]["ports"]
            if port_named(pod, port["targetPort"]) == port_of(environment["BACKSTAY_LISTEN"])
        }
        container = container_of(pod)
        mounted = (path for path, volume in volumes_of(pod).items() if volume["name"] == "project")
        project = next(mounted, project_in(container["image"]))
        return Workload(container["args"], environment, addresses, project)
