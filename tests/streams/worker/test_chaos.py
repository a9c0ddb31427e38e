from benchmarks import chaos, worker_traffic


def test_every_fault_once_loses_nothing():
    outcome = chaos.run(worker_traffic.invented(200), faults=len(chaos.FAULTS), seed=1, rate=100)
    assert set(outcome.faults) == set(chaos.FAULTS)
    assert outcome.decisions > 100
    assert (outcome.lost, outcome.wrong) == ([], [])
