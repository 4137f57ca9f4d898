"""The boto3 client in docs/gateways.md."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from botocore.exceptions import BotoCoreError, ClientError, EndpointConnectionError

from harness.calls import wait_for_queue

from .states import full, killed, occupied


@pytest.fixture
def sent():
    return []


@pytest.fixture
def client(site, agents, token, sent):
    """Of the first agent."""
    site.directory.joinpath("token").write_text(f"{token}\n")
    recipe = runpy.run_path(site.write("gateways.md", "corelane_client.py"))
    url = f"https://{agents[0].address}"
    client = recipe["corelane_client"](url, str(agents[0].ca), site.directory / "token")
    # The certificate holds the Service's name, which only a pod's DNS would resolve.
    pool = client._endpoint.http_session._manager.connection_pool_kw
    pool["server_hostname"] = "corelane"
    client.meta.events.register("before-send", lambda request, **_: sent.append(request))
    return client


def test_it_shows_the_token_that_its_file_holds_now(client, site, sent):
    assert client.invoke(FunctionName="default/app")["StatusCode"] == 200

    site.directory.joinpath("token").write_text("expired")
    with pytest.raises(ClientError) as refusal:
        client.invoke(FunctionName="default/app")
    assert refusal.value.response["ResponseMetadata"]["HTTPStatusCode"] == 401
    assert len(sent) == 2


def test_it_sends_a_refused_call_again(client, agents, sent):
    with ExitStack() as queue:
        queue.enter_context(full(agents[0]))
        client.meta.events.register("response-received", lambda **_: queue.close())
        assert client.invoke(FunctionName="wide")["StatusCode"] == 200
    assert len(sent) == 2


def test_it_retries_a_failure_to_connect_but_not_a_broken_connection(client, agents, sent):
    agent = agents[0]
    with ThreadPoolExecutor() as pool, occupied(agent):
        call = pool.submit(client.invoke, FunctionName="wide")
        wait_for_queue(agent, 1)
        with killed(agent):
            assert isinstance(call.exception(), BotoCoreError)
            assert len(sent) == 1

            with pytest.raises(EndpointConnectionError):
                client.invoke(FunctionName="wide")
            assert len(sent) == 1 + 4
