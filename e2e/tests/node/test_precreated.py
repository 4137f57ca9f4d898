"""A function that has lost a sandbox gets its next container set up ahead."""

from harness import footprint
from harness.resources import function


def test_the_next_start_takes_the_precreated_container_with_its_own_core_and_log(serve):
    node = serve(function("a"), cores=2)
    for number in range(3):
        assert node.call("a", "/crash").error == "Crashed"
        (precreated,) = footprint.precreated(node)
        reply = node.call("a", f"/info?log=line-{number}")
        assert reply.cold
        assert footprint.sandboxes(node) == [precreated]
        assert reply.json["cpus"] == [int(reply.headers["Corelane-Core"])]
        line = f"{reply.headers['Corelane-Call-Id']} stdout] line-{number}"
        node.wait("its line", lambda line=line: line in node.logs)


def test_a_precreated_container_goes_with_its_revision(serve):
    node = serve(function("a", env={"NAME": "old"}))
    assert node.call("a", "/crash").error == "Crashed"
    (precreated,) = footprint.precreated(node)
    node.apply(function("a", env={"NAME": "new"}))
    node.wait("it to go", lambda: precreated not in footprint.containers(node))
    assert node.call("a", "/info").json["env"]["NAME"] == "new"


def test_only_the_latest_four_are_kept_and_none_outlives_the_node(serve):
    node = serve(*map(function, "abcdef"))
    for name in "abcdef":
        assert node.call(name, "/crash").error == "Crashed"

    def kept():
        query = 'labels."corelane.dev/name"==default/{}'
        listed = {it: footprint.ctr(node, "c", "ls", "-q", query.format(it)) for it in "abcdef"}
        return "".join(name * len(found) for name, found in listed.items())

    node.wait("four of them", lambda: len(footprint.precreated(node)) == 4 and kept() == "cdef")
    pids = footprint.processes(node)
    assert node.stop() == 0
    assert not any(map(footprint.is_alive, pids))
    assert footprint.cgroups(node) == []
