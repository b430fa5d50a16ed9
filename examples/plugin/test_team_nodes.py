from team_nodes import TEAM, TeamNodes

from tephra_events import NodeView, PodView
from tephra_events.testing import check_plugin

POD = PodView(namespace="ml", queue="default", priority=0, role="worker", requests={}, labels={TEAM: "vision"})
OURS, THEIRS = (NodeView(name=team, labels={TEAM: team}, allocatable={}) for team in ("vision", "speech"))


def test_a_pod_stays_off_another_teams_node() -> None:
    assert [TeamNodes({}).node_fits(POD, node) for node in (OURS, THEIRS)] == [True, False]


def test_it_is_deterministic() -> None:
    check_plugin(TeamNodes, {"mostGpusWithoutTeam": 4}, pods=[POD], nodes=[OURS, THEIRS])
