"""What composition can tell of where requests go. It looks up no name and connects to nothing."""

import re
from pathlib import Path

import pytest

from tests.operations.certificates import Authority


def configure(project, endpoint, allowed="", more=""):
    return project.config(f"""
        deployments:
          main: {{endpoint: "{endpoint}", model: small, {more}}}
        routes: {{fast: [main]}}
        allowed_hosts: [{allowed}]
        """)


@pytest.mark.parametrize(
    ("endpoint", "allowed", "problem"),
    [
        ("http://vllm.models.svc:8000/v1", "", None),
        ("http://[fd12::1]/v1", "", None),
        ("https://api.example.com/v1", "API.example.com", None),
        ("http://llm.example.com/v1", "10.0.0.0/8", None),
        ("https://93.184.216.34/v1", "93.184.216.34", None),
        ("https://api.example.com/v1", '"${UNSET:-}"', "2: .*Add it to `allowed_hosts`"),
        ("https://93.184.216.34/v1", "10.0.0.0/8", "2: .*not on the allowlist"),
        ("http://api.example.com/v1", "api.example.com", "2: .*needs HTTPS"),
        ("http://0xa9fea9fe/v1", "0.0.0.0/0", "2: .*metadata"),
        ("http://[::ffff:169.254.169.254]/v1", "", "2: .*metadata"),
        ("http://metadata.google.internal/v1", "", "2: .*metadata"),
        ("https://api.example.com/v1", '"*.example.com"', "4: .*not an exact host"),
        ("https://api.example.com/v1", '"https://api.example.com"', "4: .*no scheme"),
        ("http://localhost/v1", "10.1.2.3/8", "4: .*CIDR"),
        ("http://localhost/v1", "169.254.0.0/16", "4: .*link-local"),
    ],
)
def test_endpoints_and_the_allowlist(project, endpoint, allowed, problem):
    configure(project, endpoint, allowed)

    if problem is None:
        assert project.release().deployments["main"].endpoint == endpoint
    else:
        assert re.search(problem, project.problem())


def test_only_the_certificates_of_a_ca_file_reach_the_release(project, tmp_path):
    files = Authority(tmp_path).issue()
    certificate, key = (files[f"BACKSTAY_TLS_{part}"].read_text() for part in ("CA", "KEY"))
    configure(project, "https://models.internal/v1", more="ca_file: ca.pem")

    assert "`ca_file` cannot be read" in project.problem()
    assert "holds no certificate" in project.write("ca.pem", key).problem()
    release = project.write("ca.pem", key + certificate).release()
    assert release.deployments["main"].ca_certificates == certificate.strip()

    configure(project, "https://api.example.com/v1", "api.example.com", "ca_file: ca.pem")
    assert "a private authority is for private hosts" in project.problem()


@pytest.mark.parametrize(
    ("endpoint", "more", "why"),
    [
        ("https://api.example.com/v1", "", "`main` is public"),
        ("http://localhost/v1", "relay: true", "`main` is a relay"),
        ("http://localhost/v1", "capabilities: []", "`main` lacks the capability tools"),
    ],
)
def test_an_operation_needs_a_deployment_that_may_serve_it(project, endpoint, more, why):
    configure(project, endpoint, "api.example.com", more).shop("""
        @shop.query
        def find(): ...
        shop.operation("open", route="fast")
        shop.operation("closed", route="fast", tools=[find], classification="sensitive")
        """)

    assert f"may serve `shop.closed`: {why}" in project.problem()


def test_a_data_policy_keeps_the_defaults_that_it_does_not_name(project):
    declare = 'shop.operation("chat", route="fast", data_policy={})'.format
    given = {"secrets": {"prompt": "reject"}, "personal_data": "redact"}

    policy = project.shop(declare(given)).release().operations["shop.chat"].data_policy

    assert (policy.secrets.prompt, policy.secrets.tool_results) == ("reject", "redact")
    assert policy.personal_data.instructions == "redact"
    assert "Did you mean `prompt`" in project.shop(declare({"secrets": {"promt": "a"}})).problem()
    assert "one of allow, redact, reject" in project.shop(declare({"secrets": "mask"})).problem()


def test_a_tools_network_is_an_allowlist(project):
    declare = "@shop.query(network={})\ndef find(): ...".format

    tool = project.shop(declare(["ERP.internal", "10.1.2.3"])).release().tools["shop.find"]

    assert tool.network == ("erp.internal", "10.1.2.3/32")
    assert "link-local" in project.shop(declare(["169.254.169.254"])).problem()


def test_the_manuals_presets_compose(project):
    page = (Path(__file__).parents[2] / "docs" / "routes.md").read_text()
    presets = re.search(r"## Presets.*?```yaml\n(.*?)```", page, re.DOTALL)[1]

    release = project.config(presets).release(require_keys=False)

    assert release.deployments.keys() == {
        *("openai", "deepseek", "qwen", "glm", "kimi", "vllm", "ollama", "litellm")
    }
