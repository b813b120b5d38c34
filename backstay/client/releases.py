"""Calls about what is deployed: releases, the project, and its model servers."""

from backstay.admin.v1 import deployments_pb2, releases_pb2
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, field_of, listing
from backstay.client.mirrors import convert
from backstay.client.records import (
    Deployment,
    ProjectStatus,
    Release,
)


def list_releases(*, page_size: int | None = None) -> Call[Page[Release]]:
    """Iterates over the releases, newest first."""
    return listing(releases_pb2.ListReleasesRequest, "releases", limit=page_size)


def activate_release(digest: str) -> Call[Release]:
    """Makes a release current. It changes no tool host's code."""
    return Call(build(releases_pb2.ActivateReleaseRequest, digest=digest), field_of("release"))


def get_project_status() -> Call[ProjectStatus]:
    """Reads which release is current, what each tool host serves, and what is wrong."""
    return Call(releases_pb2.GetProjectStatusRequest(), convert)


def list_deployments(*, page_size: int | None = None) -> Call[Page[Deployment]]:
    """Iterates over the model servers by name, with their readiness and load."""
    return listing(deployments_pb2.ListDeploymentsRequest, "deployments", limit=page_size)
