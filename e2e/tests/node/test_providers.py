"""Pulling with the kubelet's credential provider plugins."""

import subprocess

import pytest

from harness import footprint, images
from harness.providers import Provider
from harness.registry import registry
from harness.resources import function, policy

CREDENTIALS = ("node", "short-lived-4711")


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    with registry(tmp_path_factory.mktemp("registry"), credentials=CREDENTIALS) as private:
        for name in ("team/a:1", "team/b:1", "others/a:1"):
            private.push(images.probe(), name)
        yield private.address


@pytest.fixture
def provider(tmp_path, private):
    return Provider(tmp_path, private)


def lending(private):
    grant = {"registries": [f"{private}/team"], "namespaces": ["default"]}
    return policy(credentialProviders=[grant])


def test_the_nodes_credentials_serve_only_what_the_policy_lends_them_for(serve, private, provider):
    provider.give(CREDENTIALS)
    node = serve(
        lending(private),
        function("a", f"{private}/team/a:1"),
        function("b", f"{private}/team/b:1"),
        function("elsewhere", f"{private}/others/a:1"),
        function("unlisted/a", f"{private}/team/a:1"),
        flags=provider.flags,
    )
    assert node.call("a").status == node.call("b").status == 200
    assert node.call("elsewhere").error == node.call("unlisted/a").error == "ImagePullFailed"
    assert provider.asked_about == [f"{private}/team/a"], "the answer is kept for the registry"
    assert CREDENTIALS[1] not in node.stderr + node.get("/statusz").text


def test_an_image_that_is_fetched_again_gets_fresh_credentials(serve, private, provider):
    provider.give(CREDENTIALS, cacheDuration="0s")
    node = serve(lending(private), function("a", f"{private}/team/a:1"), flags=provider.flags)
    footprint.crash_to_nothing(node, "a")
    footprint.remove_all(node, "images", "leases")
    assert node.call("a").status == 200
    assert len(provider.asked_about) == 2


def test_a_failing_plugin_is_named_and_only_the_log_has_its_words(serve, private, provider):
    node = serve(lending(private), function("a", f"{private}/team/a:1"), flags=provider.flags)
    refused = node.call("a")
    assert "the credential provider ours failed" in refused.text
    assert "about the node" not in refused.text
    node.wait("its words in the log", lambda: "about the node" in node.stderr)
    provider.give(CREDENTIALS)
    node.wait("the next attempt", lambda: node.call("a").status == 200)


def test_plugins_are_found_and_run_in_the_hosts_namespaces(serve, private, provider, tmp_path):
    """A process that alone has the files stands in for the host of an agent's pod."""
    provider.give(CREDENTIALS)
    script = 'cd "$0" && mount -t tmpfs host "$0" && mv ./* "$0" && echo ready && exec cat'
    command = ["unshare", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline() == b"ready\n" and not list(tmp_path.iterdir())
        flags = [*provider.flags, f"--image-credential-provider-host-pid={host.pid}"]
        node = serve(lending(private), function("a", f"{private}/team/a:1"), flags=flags)
        assert node.call("a").status == 200


def test_a_bad_configuration_is_refused_by_its_cause(serve, provider, tmp_path):
    (tmp_path / "config.yaml").write_text("kind: CredentialProviderConfig\nproviders: [{name: a}]")
    with pytest.raises(RuntimeError, match=r"config\.yaml: missing field `apiVersion`"):
        serve(flags=provider.flags)
