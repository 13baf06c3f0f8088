import pytest
from helpers import cli, cli_json, payouts, small, stop_after

import fedpact


@pytest.mark.slow
def test_an_unfinished_run_is_paid_once_and_then_verifies(tmp_path):
    run = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(small(), run, progress=stop_after(2, "Training"))
    assert not fedpact.verify(run)
    closed = cli("close", tmp_path)  # as for a deployment's folder
    assert (closed.exit_code, "for 2 rounds" in closed.stdout, "needs --scenario" in closed.stderr) == (0, True, True)
    again = cli_json("close", run)
    assert again == cli_json("verify", run)
    assert sum(float(row["amount"]) for row in payouts(run)) == pytest.approx(again["paid"]) and again["paid"] > 0


@pytest.mark.parametrize(("options", "said"), [((), "holds no run"), (("--set", "seed=1"), "Give --scenario")])
def test_bad_input_is_named_and_leaves_nothing(tmp_path, options, said):
    result = cli("close", tmp_path, *options)
    assert (result.exit_code, said in result.stderr, list(tmp_path.iterdir())) == (2, True, [])
