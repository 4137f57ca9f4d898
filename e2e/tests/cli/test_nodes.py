"""`corelane simulate` with more than one node."""

BURST = ("simulate", "--strategy", "FC", "--cores", 1, "--nodes", 4, "--intensity", 30)


def mean_response(run):
    return run["overall"]["response_seconds"]["mean"]


def test_spill_over_makes_up_for_a_gateway_that_uses_one_node(corelane):
    [together] = corelane.runs(*BURST, "--gateway", "one")
    [apart] = corelane.runs(*BURST, "--gateway", "one", "--no-spill-over")
    [distant] = corelane.runs(*BURST, "--gateway", "one", "--network-delay", "100ms")
    assert mean_response(together) < mean_response(distant) < mean_response(apart) / 3
    assert 0 < together["moved_calls"] < together["most_messages"] < together["messages"]
    assert "messages" not in apart


def test_a_seed_fixes_the_gateway_and_the_peers(corelane):
    flags = (*BURST, "--gateway", "random", "--staleness", "1s")
    runs = corelane.runs(*flags, "--save", "runs.json")
    assert corelane.runs(*flags) == runs == corelane.runs("report", "runs.json")
    assert f"{runs[0]['moved_calls']} calls moved to a peer" in corelane.output(*flags)


def test_independent_nodes_have_no_network(corelane):
    error = corelane.error(*BURST, "--no-spill-over", "--staleness", "1s", code=2)
    assert "cannot be used with" in error
